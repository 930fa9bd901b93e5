"""Weather against cycling in Paris, with the paper's five features: `python examples/paris.py DIR`.

DIR holds features.parquet and target.parquet. The pictures of docs/spatial.md come from this.
"""

import sys
from pathlib import Path

import numpy as np

import featsieve as fs

weather, counts = (
    fs.read_table(Path(sys.argv[1]) / f"{n}.parquet") for n in ("features", "target")
)

# Steadman's apparent temperature, without sunshine.
air = weather.temperature_c
vapour = weather.humidity_pct / 100 * 6.105 * np.exp(17.27 * air / (237.7 + air))
weather["feels_like_c"] = air + 0.33 * vapour - 0.70 * weather.wind_speed_m_s - 4

for published in (True, False):
    result = fs.spatial.importance(
        weather,
        counts,
        changes={"temperature_c": "24h"},
        published=published,
        time_zone="Europe/Paris",
    )
    table = result.to_frame().set_index("feature")[["importance", "reconstruction_error"]]
    print(result, table.assign(rank=table.importance.rank(ascending=False)).round(3), sep="\n")

result.to_html("paris.html")
result.plot(0).savefig("paris-effects.png", dpi=90)
result.plot(-1).savefig("paris-maps.png", dpi=90)

"""A summary as one offline HTML page."""

import json
import re
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from featsieve.report.canvas import NARROW, WIDE
from featsieve.report.effect_map import drawing
from featsieve.report.plots import svg
from featsieve.report.summary import Panel, Summary, told_apart


def page(summary: Summary) -> str:
    templates = Environment(
        loader=PackageLoader("featsieve.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # matplotlib escapes the text that it writes into a drawing.
    templates.filters.update(
        svg=lambda *given: Markup(svg(*given)), prose=_prose, curve=_curve, drawing=drawing
    )
    template = templates.get_template("report.html")
    return template.render(summary=summary, widths={"on-page": WIDE, "on-phone": NARROW})


def framed(summary: Summary) -> str:
    """The page for a notebook, where a frame keeps its styles and ids to itself."""
    return (
        f'<iframe sandbox="allow-scripts" title="featsieve report" srcdoc="{escape(page(summary))}"'
        ' style="width: 100%; height: 44rem; border: 0"></iframe>'
    )


def _prose(text: str) -> Markup:
    """Escaped text, with the names between backticks set apart."""
    return Markup(re.sub(r"`([^`]+)`", r"<b>\1</b>", escape(text)))


def _curve(panel: Panel) -> str:
    """Compact JSON for the page to draw on demand, as thousands of drawings would be slow."""
    ends = [panel.ticks[0], panel.ticks[-1]] if panel.ticks else told_apart(panel.x[0], panel.x[-1])
    lines = {"x": panel.x, "y": panel.y, "low": panel.low or panel.y, "high": panel.high or panel.y}
    rounded = {name: [float(f"{value:.6g}") for value in line] for name, line in lines.items()}
    labels = ends if panel.joined else panel.ticks
    every = [value for name in ("y", "low", "high") for value in lines[name]]
    words = {
        "labels": labels,
        "joined": panel.joined,
        "ends": told_apart(min(every), max(every)),
        "caption": "; ".join(filter(None, [panel.axis, panel.note])),
    }
    return json.dumps(rounded | words, separators=(",", ":"))

// From ColorBrewer's PuOr, which colour-blind readers can tell apart.
const COLOURS = ["#542788", "#8073ac", "#b2abd2", "#d8daeb", "#f7f7f7", "#fee0b6", "#fdb863", "#e08214", "#b35806"];
const MOST_LABELS = 30;

function setUpMap(box) {
  const map = JSON.parse(box.dataset.map);
  const [choice, svg, legend, status, credit] = ["select", "svg", ".legend", "[role=status]", ".credit"].map((s) => box.querySelector(s));
  const [width, height] = map.size;
  const rectangle = ([x, y, right, bottom]) => ({ x, y, width: right - x, height: bottom - y });
  const signed = (value) => `${value > 0 ? "+" : ""}${value.toLocaleString("en", { maximumSignificantDigits: 2 })}${map.unit}`;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  if (map.tiles) add(svg, "image", { href: map.tiles[0], ...rectangle(map.tiles.slice(1)) });
  const cells = map.cells.map((cell) => add(svg, "rect", { ...rectangle(cell), "fill-opacity": map.tiles ? 0.75 : 1 }));
  for (const line of map.outline) add(svg, "polyline", { points: line });
  add(svg, "path", { d: `M20 ${height - 30}v12h${map.bar[0]}v-12` });
  add(svg, "text", { x: 30, y: height - 30 }, map.bar[1]);
  const labels = map.cells.map(([x, y, right, bottom, name]) => (name || cells.length <= MOST_LABELS)
    && add(svg, "text", { x: (x + right) / 2, y: (y + bottom) / 2 + 6, "text-anchor": "middle" }));
  credit.textContent = map.credit;
  let picked = null;

  function describe(i) {
    const [effect, low, high] = map.layers[choice.selectedIndex][i].map(signed);
    picked = i;
    status.textContent = `${map.cells[i][4] || `Geohash ${map.cells[i][5]}`}: ${effect} (${low} to ${high})`;
  }

  // The labels of the strongest cells go first, and one that would overprint is left out.
  function placeNames(values) {
    const taken = [];
    for (const i of [...labels.keys()].filter((i) => labels[i]).sort((a, b) => Math.abs(values[b][0]) - Math.abs(values[a][0]))) {
      const name = map.cells[i][4];
      labels[i].textContent = `${name.length > 26 ? `${name.slice(0, 25)}…` : name} ${signed(values[i][0])}`;
      const a = labels[i].getBBox();
      const fits = a.x >= 0 && a.x + a.width <= width && taken.length < MOST_LABELS
        && !taken.some((b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height);
      labels[i].style.visibility = fits ? "" : "hidden";
      if (fits) taken.push(a);
    }
  }

  function show() {
    const values = map.layers[choice.selectedIndex];
    const step = values.reduce((most, [effect]) => Math.max(most, Math.abs(effect)), 1e-12) / 4;
    values.forEach(([effect, low, high], i) => {
      cells[i].setAttribute("fill", COLOURS[4 + Math.max(-4, Math.min(4, Math.round(effect.toPrecision(2) / step)))]);
      cells[i].classList.toggle("unclear", low * high <= 0);
    });
    legend.replaceChildren(...COLOURS.map((colour, i) => {
      const key = Object.assign(document.createElement("span"), { textContent: i % 2 ? "" : signed((i - 4) * step) });
      key.style.borderColor = colour;
      return key;
    }));
    placeNames(values);
    if (picked !== null) describe(picked);
  }

  cells.forEach((cell, i) => cell.addEventListener("pointerenter", () => describe(i)));
  choice.addEventListener("change", show);
  addEventListener("pageshow", show);
  show();
}

document.querySelectorAll(".map").forEach(setUpMap);

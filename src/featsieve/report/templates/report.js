const PAGE = 200;

function setUpTable(table) {
  const section = table.closest("section");
  const [search, verdict, more] = ["input", ".filters select", ".more"].map((s) => section.querySelector(s));
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...body.rows];
  const alphabet = new Intl.Collator(undefined, { numeric: true });
  let limit = PAGE;

  function show() {
    const wanted = search?.value.toLowerCase() ?? "";
    const matching = rows.filter((row) => row.textContent.toLowerCase().includes(wanted)
      && (!verdict?.value || row.cells[1].textContent === verdict.value));
    body.replaceChildren(...matching.slice(0, limit));
    body.className = "paged";
    more.hidden = matching.length <= limit;
    more.textContent = `Show all ${matching.length} rows`;
  }

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => a.dataset.value && b.dataset.value
      ? sign * (a.dataset.value - b.dataset.value)
      : !a.textContent - !b.textContent || sign * alphabet.compare(a.textContent, b.textContent);
    rows.sort((a, b) => compare(a.cells[column], b.cells[column]));
    show();
  }));
  search?.addEventListener("input", show);
  verdict?.addEventListener("change", show);
  more.addEventListener("click", () => { limit = Infinity; show(); });
  body.addEventListener("toggle", (event) => drawCurve(event.target), true);
  show();
}

function drawCurve(details) {
  if (!details.dataset.curve || details.querySelector("svg")) return;
  const [x, y, low, high, labels, joined] = JSON.parse(details.dataset.curve);
  const add = (parent, tag, attributes, text = "") => {
    const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  };
  const [least, most] = [Math.min(...low, ...y), Math.max(...high, ...y)];
  const across = (value) => 50 + 180 * (value - x[0]) / (x.at(-1) - x[0] || 1);
  const up = (value) => 95 - 85 * (value - least) / (most - least || 1);
  const points = (values) => values.map((value, i) => `${across(x[i])},${up(value)}`);
  const svg = add(details, "svg", { viewBox: "0 0 240 115", role: "img", "aria-label": "Response curve" });
  if (joined) {
    add(svg, "polygon", { points: [...points(low), ...points(high).reverse()], fill: "#0072b2", opacity: 0.2 });
    add(svg, "polyline", { points: points(y), fill: "none", stroke: "#0072b2", "stroke-width": 2 });
  } else {
    y.forEach((value, i) => add(add(svg, "circle", { cx: across(x[i]), cy: up(value), r: 4, fill: "#0072b2" }), "title", {}, labels[i]));
  }
  for (const value of [least, most]) add(svg, "text", { x: 0, y: up(value) + 3 }, +value.toPrecision(3));
  add(svg, "text", { x: 46, y: 112 }, labels[0].slice(0, 14));
  add(svg, "text", { x: 236, y: 112, "text-anchor": "end" }, labels.at(-1).slice(0, 14));
}

function setUpSizes(box) {
  const ranked = JSON.parse(box.dataset.ranked);
  const [choice, names, copy, status] = ["select", "textarea", "button", "span"].map((s) => box.querySelector(s));
  const dots = [...box.closest("section").querySelectorAll('[id^="size-"]')];

  function show() {
    names.value = `[${ranked.slice(0, choice.value).map((name) => JSON.stringify(name)).join(", ")}]`;
    for (const dot of dots) dot.classList.toggle("picked", dot.id === `size-${choice.value}`);
    status.textContent = "";
  }

  for (const option of choice.options) {
    dots.find((dot) => dot.id === `size-${option.value}`)?.addEventListener("click", () => {
      option.selected = true;
      show();
    });
  }
  choice.addEventListener("change", show);
  copy.addEventListener("click", () => {
    names.select();
    // The newer clipboard interface is refused inside a notebook's frame.
    status.textContent = document.execCommand("copy") ? "Copied." : "Selected; now press Ctrl+C.";
  });
  show();
}

document.querySelectorAll("table").forEach(setUpTable);
document.querySelectorAll(".sizes").forEach(setUpSizes);

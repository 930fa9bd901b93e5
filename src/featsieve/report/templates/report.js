const PAGE = 200;

function setUpTable(table) {
  const section = table.closest("section");
  const [search, verdict, more, count] = ["input", ".filters select", ".more", ".count"].map((s) => section.querySelector(s));
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...body.rows];
  const alphabet = new Intl.Collator(undefined, { numeric: true });
  const shownText = (cell) => (cell.querySelector("summary") ?? cell).textContent;
  const texts = new Map(rows.map((row) => [row, [...row.cells].map(shownText).join("\n").toLowerCase()]));
  let limit = PAGE;

  function show() {
    const wanted = search?.value.toLowerCase() ?? "";
    const matching = rows.filter((row) => texts.get(row).includes(wanted)
      && (!verdict?.value || row.querySelector("[data-verdict]").textContent === verdict.value));
    const visible = matching.slice(0, limit);
    // On a phone a row is a card, where each number needs its column's name.
    for (const row of visible) {
      headers.forEach((header, column) => { row.cells[column].dataset.name = header.textContent; });
    }
    body.replaceChildren(...visible);
    body.className = "paged";
    more.hidden = matching.length <= limit;
    count.textContent = visible.length < rows.length ? `Showing ${visible.length} of ${rows.length} rows.` : "";
  }

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => a.dataset.value && b.dataset.value
      ? sign * (a.dataset.value - b.dataset.value)
      : !a.textContent - !b.textContent || sign * alphabet.compare(shownText(a), shownText(b));
    rows.sort((a, b) => compare(a.cells[column], b.cells[column]));
    show();
  }));
  search?.addEventListener("input", show);
  verdict?.addEventListener("change", show);
  more.addEventListener("click", () => { limit = Infinity; show(); table.parentElement.focus({ preventScroll: true }); });
  body.addEventListener("toggle", (event) => drawCurve(event.target), true);
  show();
}

function add(parent, tag, attributes, text = "") {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function scale(values, start, end) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const place = (value) => start + (end - start) * (value - least) / (most - least || 1);
  return { place, ends: [least, most] };
}

function drawCurve(details) {
  if (!details.dataset.curve || details.querySelector("svg")) return;
  const curve = JSON.parse(details.dataset.curve);
  const svg = add(details, "svg", { role: "img", "aria-label": "Response curve" });
  (curve.joined ? drawLine : drawLevels)(svg, curve);
}

function drawLine(svg, { x, y, low, high, labels }) {
  const [across, up] = [scale(x, 50, 230), scale([...low, ...y, ...high], 95, 10)];
  const points = (values) => values.map((value, i) => `${across.place(x[i])},${up.place(value)}`);
  svg.setAttribute("viewBox", "0 0 240 115");
  add(svg, "polygon", { points: [...points(low), ...points(high).reverse()], class: "band" });
  add(svg, "polyline", { points: points(y) });
  for (const value of up.ends) add(svg, "text", { x: 0, y: up.place(value) + 3 }, +value.toPrecision(3));
  add(svg, "text", { x: 46, y: 112 }, labels[0].slice(0, 14));
  add(svg, "text", { x: 236, y: 112, "text-anchor": "end" }, labels.at(-1).slice(0, 14));
}

function drawLevels(svg, { y, labels }) {
  const across = scale(y, 105, 190);
  svg.setAttribute("viewBox", `0 0 240 ${14 * y.length + 4}`);
  y.forEach((value, i) => {
    const height = 14 * (y.length - i) - 4;
    add(svg, "text", { x: 0, y: height + 3 }, labels[i].slice(0, 17));
    add(svg, "circle", { cx: across.place(value), cy: height, r: 4 });
    add(svg, "text", { x: 240, y: height + 3, "text-anchor": "end" }, +value.toPrecision(3));
  });
}

function setUpSizes(box) {
  const ranked = JSON.parse(box.dataset.ranked);
  const [choice, names, copy, status] = ["select", "textarea", "button", "span"].map((s) => box.querySelector(s));
  const dots = [...box.closest("section").querySelectorAll('[id^="size-"]')];
  const sizeOf = (dot) => dot.id.split("-")[1];

  function show() {
    names.value = `[${ranked.slice(0, choice.value).map((name) => JSON.stringify(name)).join(", ")}]`;
    for (const dot of dots) dot.classList.toggle("picked", sizeOf(dot) === choice.value);
    for (const output of box.querySelectorAll("output")) output.value = choice.value;
    status.textContent = "";
  }

  for (const dot of dots) {
    dot.addEventListener("click", () => {
      const option = [...choice.options].find(({ value }) => value === sizeOf(dot));
      if (option) option.selected = true;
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

const PAGE = 200;

function setUpTable(table) {
  const section = table.closest("section");
  const [search, filter, more, count] = ["input", ".filters select", ".more", ".count"].map((s) => section.querySelector(s));
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...body.rows];
  const alphabet = new Intl.Collator(undefined, { numeric: true });
  const shownText = (cell) => (cell.querySelector("summary") ?? cell).textContent;
  const folded = (text) => text.toLowerCase().replace(/[\s_.-]+/g, "");
  const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => folded(cell.textContent)).join("\n")]));
  let limit = PAGE;

  function show() {
    const wanted = folded(search?.value ?? "");
    const matching = rows.filter((row) => texts.get(row).includes(wanted)
      && (!filter?.value || row.dataset.tags.split(",").includes(filter.value)));
    const visible = matching.slice(0, limit);
    // On a phone a row is a card, where each number needs its column's name.
    for (const row of visible) {
      headers.forEach((header, column) => { row.cells[column].dataset.name = header.firstChild.textContent; });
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
  filter?.addEventListener("change", show);
  // Going back to the page restores its controls without telling them.
  addEventListener("pageshow", show);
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
  return (value) => start + (end - start) * (value - least) / (most - least || 1);
}

function drawCurve(details) {
  if (!details.dataset.curve || details.querySelector("svg")) return;
  const curve = JSON.parse(details.dataset.curve);
  const svg = add(details, "svg", { role: "img", "aria-label": "Response curve" });
  (curve.joined ? drawLine : drawLevels)(svg, curve);
  details.append(Object.assign(document.createElement("p"), { textContent: curve.caption }));
}

function drawLine(svg, { x, y, low, high, labels, ends }) {
  const [across, up] = [scale(x, 50, 230), scale([...low, ...y, ...high], 95, 10)];
  const points = (values) => values.map((value, i) => `${across(x[i])},${up(value)}`);
  svg.setAttribute("viewBox", "0 0 240 115");
  add(svg, "polygon", { points: [...points(low), ...points(high).reverse()], class: "band" });
  add(svg, "polyline", { points: points(y) });
  add(svg, "text", { x: 0, y: 98 }, ends[0]);
  add(svg, "text", { x: 0, y: 13 }, ends[1]);
  add(svg, "text", { x: 46, y: 112 }, labels[0].slice(0, 14));
  add(svg, "text", { x: 236, y: 112, "text-anchor": "end" }, labels.at(-1).slice(0, 14));
}

// Each name has a line of its own, over a bar from the mean.
function drawLevels(svg, { y, labels, ends }) {
  const across = scale(y, 0, 185);
  const mean = across(y.reduce((a, b) => a + b) / y.length);
  const digits = ends[0].split(".")[1]?.length ?? 0;
  svg.setAttribute("viewBox", `0 0 240 ${24 * y.length}`);
  y.forEach((value, i) => {
    const top = 24 * (y.length - 1 - i);
    const squeezed = labels[i].length > 42 ? { textLength: 240, lengthAdjust: "spacingAndGlyphs" } : {};
    add(svg, "text", { x: 0, y: top + 10, ...squeezed }, labels[i]);
    add(svg, "rect", { x: Math.min(mean, across(value)), y: top + 13, width: Math.abs(across(value) - mean), height: 7 });
    add(svg, "text", { x: 240, y: top + 20, "text-anchor": "end" }, value.toLocaleString("en", { maximumFractionDigits: digits }));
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
    box.nextElementSibling.textContent = `${choice.selectedOptions[0].textContent}. ${ranked.slice(0, choice.value).join(", ")}`;
  }

  function choose() {
    show();
    history.replaceState({ size: choice.value }, "");
  }

  for (const dot of dots) {
    dot.addEventListener("click", () => {
      const option = [...choice.options].find(({ value }) => value === sizeOf(dot));
      if (option) option.selected = true;
      choose();
    });
  }
  choice.addEventListener("change", choose);
  // Not every browser restores a form on going back.
  for (const option of choice.options) option.selected ||= option.value === history.state?.size;
  addEventListener("pageshow", show);
  copy.addEventListener("click", () => {
    show();
    names.select();
    // The newer clipboard interface is refused inside a notebook's frame.
    status.textContent = document.execCommand("copy") ? "Copied." : "Selected; now press Ctrl+C.";
  });
  show();
}

// In a notebook's frame, a plain link would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
document.querySelectorAll("table").forEach(setUpTable);
document.querySelectorAll(".sizes").forEach(setUpSizes);

for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...body.rows];
  const alphabet = new Intl.Collator(undefined, { numeric: true });

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => a.dataset.value && b.dataset.value
      ? sign * (a.dataset.value - b.dataset.value)
      : !a.textContent - !b.textContent || sign * alphabet.compare(a.textContent, b.textContent);
    body.append(...rows.sort((a, b) => compare(a.cells[column], b.cells[column])));
  }));

  table.closest("section").querySelector("input")?.addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
}

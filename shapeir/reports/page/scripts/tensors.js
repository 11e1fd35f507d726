// The table of tensors, a page at a time.

const PAGE_ROWS = 25;
let matches = [];
let firstRow = 0;

/** Returns the tensors that have every word somewhere in their row, with the constants last. */
function searched(query) {
  const words = query.toLowerCase().replace(/(?<=\d)x(?=\d)/g, "×").split(/\s+/).filter(Boolean);
  const typedWords = query.toLowerCase().split(/\s+/).filter(Boolean);
  const spelt = new Map();
  const rowText = (tensor) => {
    const row = tensors.types[tensor];
    if (!spelt.has(row) || !sizes.isAccepted) {
      const { dtype, dims } = typeOf(tensor, sizes);
      spelt.set(row, `${dtype} ${formulaText(dims)} ${sizeText(dims)}`);
    }
    return `${nameOf(tensor)} ${operatorOf(producerOf(tensor))} ${spelt.get(row)}`.toLowerCase();
  };
  const hasAll = (text) => words.every((w, i) => text.includes(w) || text.includes(typedWords[i]));
  const all = [...tensors.types.keys()];
  const found = words.length ? all.filter((tensor) => hasAll(rowText(tensor))) : all;
  const isStored = (tensor) => isConstant(producerOf(tensor));
  return [...found.filter((tensor) => !isStored(tensor)), ...found.filter(isStored)];
}

function tensorRow(tensor) {
  const { dtype, dims, stored, isReached } = typeOf(tensor, sizes);
  const node = producerOf(tensor);
  const size = isReached ? sizeText(dims) : faint(sizes.clause ? "not reached" : "?");
  const cells = [
    link(nameOf(tensor), () => reveal(node)),
    operatorOf(node),
    dtype,
    formulaText(dims),
    [size, stored && faint(` stored as ${stored.join("×")}`)],
  ];
  return html("tr", {}, cells.map((cell) => html("td", {}, cell)));
}

function showTensors(from) {
  firstRow = from >= 0 && from < matches.length ? from : 0;
  const shown = matches.slice(firstRow, firstRow + PAGE_ROWS);
  const span = `${grouped(firstRow + 1)}–${grouped(firstRow + shown.length)}`;
  fill(find("#tensors tbody"), shown.map(tensorRow));
  fill(find("#found"), shown.length ? `${span} of ${grouped(matches.length)}` : "no match");
  note(find("#tensors-note"), sizes.clause && REFUSED_SHAPES);
  find("#earlier").setAttribute("aria-disabled", firstRow === 0);
  find("#later").setAttribute("aria-disabled", firstRow + PAGE_ROWS >= matches.length);
}

function startTensors() {
  const search = (from) => {
    matches = searched(find("#search").value);
    showTensors(from);
  };
  const turn = (by) => () => firstRow + by in matches && showTensors(firstRow + by);
  find("#search").addEventListener("input", () => search(0));
  find("#earlier").addEventListener("click", turn(-PAGE_ROWS));
  find("#later").addEventListener("click", turn(PAGE_ROWS));
  watch(() => search(firstRow));
}

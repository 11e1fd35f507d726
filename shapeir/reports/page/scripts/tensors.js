// The table of tensors, a page at a time.

const PAGE_ROWS = 25;
let matches = [];
let firstRow = 0;

/** Returns the tensors that have every word somewhere in their row, with the constants last. */
function searched(query) {
  const spelt = new Map();
  const rowText = (tensor) => {
    const row = tensors.types[tensor];
    if (!spelt.has(row) || !sizes.isAccepted) {
      const { dtype, dims } = typeOf(tensor, sizes);
      spelt.set(row, `${dtype} ${formulaText(dims)} ${sizeText(dims)}`);
    }
    const node = producerOf(tensor);
    return `${nameOf(tensor)} ${keyOf(node)} ${operatorOf(node)} ${spelt.get(row)}`;
  };
  const hasAll = matcherOf(query);
  const all = [...tensors.types.keys()];
  const found = query.trim() ? all.filter((tensor) => hasAll(rowText(tensor))) : all;
  const isStored = (tensor) => isConstant(producerOf(tensor));
  return [...found.filter((tensor) => !isStored(tensor)), ...found.filter(isStored)];
}

function tensorRow(tensor) {
  const { dtype, dims, stored, isReached } = typeOf(tensor, sizes);
  const node = producerOf(tensor);
  const size = isReached ? sizeText(dims) : faint(sizes.clause ? "not reached" : "?");
  const isPadded = stored?.some((extent, axis) => extent !== (dims[axis].size ?? "?"));
  const cells = [
    link(nameOf(tensor), () => reveal(node)),
    link(operatorOf(node), () => reveal(node), keyOf(node)),
    dtype,
    [formulaText(dims), dataSizeNotes(tensor)],
    [size, isPadded && faint(` stored as ${stored.join("×")}`)],
  ];
  return html("tr", {}, cells.map((cell) => html("td", {}, cell)));
}

function showTensors(from) {
  firstRow = from >= 0 && from < matches.length ? from : 0;
  const shown = matches.slice(firstRow, firstRow + PAGE_ROWS);
  const span = `${grouped(firstRow + 1)}–${grouped(firstRow + shown.length)}`;
  fill(find("#tensors tbody"), shown.map(tensorRow));
  fill(find("#found"), shown.length ? `${span} of ${grouped(matches.length)}` : "no tensor matches");
  note(find("#tensors-note"), sizes.clause && REFUSED_SHAPES);
  find("#earlier").setAttribute("aria-disabled", firstRow === 0);
  find("#later").setAttribute("aria-disabled", firstRow + PAGE_ROWS >= matches.length);
}

function searchTensors(from) {
  matches = searched(find("#search").value);
  showTensors(from);
}

function startTensors() {
  const turn = (by) => () => firstRow + by in matches && showTensors(firstRow + by);
  find("#earlier").addEventListener("click", turn(-PAGE_ROWS));
  find("#later").addEventListener("click", turn(PAGE_ROWS));
  watch(() => searchTensors(firstRow));
}

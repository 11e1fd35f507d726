// The table of tensors, a page at a time.

const PAGE_ROWS = 25;
let matches = [];
let firstRow = 0;

/** Returns the tensors whose row matches a query, with the constants last. */
function searched(query) {
  const [shape, rest] = shapeIn(query);
  const [hasRest, hasAll] = [rest, query].map(matcherOf);
  const spelt = new Map();
  const isMatch = (tensor) => {
    const node = producerOf(tensor);
    const key = `${tensors.types[tensor]} ${tensors.early[tensor]} ${reaches(node, sizes)}`;
    if (!spelt.has(key)) {
      const { dtype, dims } = typeOf(tensor, sizes);
      const fits = !shape || hasShape(dims, shape);
      spelt.set(key, { fits, text: `${dtype} ${formulaText(dims)} ${sizeText(dims)}` });
    }
    const { fits, text } = spelt.get(key);
    const names = `${nameOf(tensor)} ${searchTextOf(node)}`;
    // Brackets may also be part of a name.
    return (fits && hasRest(`${names} ${text}`)) || (shape && hasAll(names));
  };
  const all = [...tensors.types.keys()];
  const found = query.trim() ? all.filter(isMatch) : all;
  const isStored = (tensor) => isConstant(producerOf(tensor));
  return [...found.filter((tensor) => !isStored(tensor)), ...found.filter(isStored)];
}

function tensorRow(tensor) {
  const { dtype, dims, stored, isReached } = typeOf(tensor, sizes);
  const node = producerOf(tensor);
  const absence = sizes.clause ? "not reached" : "?";
  const isIdle = !sizes.complaint && isSkipped(node, sizes);
  const size = isReached ? sizeText(dims) : faint(isIdle ? "branch not taken" : absence);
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
  for (const [button, by] of [[find("#earlier"), -PAGE_ROWS], [find("#later"), PAGE_ROWS]]) {
    let isHeld = false; // a key that is held turns many pages, which are one step back
    button.addEventListener("keydown", (event) => (isHeld = event.repeat));
    button.addEventListener("keyup", () => (isHeld = false));
    button.addEventListener("click", () => {
      if (firstRow + by in matches) showTensors(firstRow + by);
      remember(isHeld ? button : null);
    });
  }
  watch(() => searchTensors(firstRow));
}

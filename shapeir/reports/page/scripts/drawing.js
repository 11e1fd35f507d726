// Boxes and wires as SVG.
//
// A box has a `title`, a `detail`, a `tip` and a `kind`. It may have a `role`, a second line called
// `note`, more lines for its `attributes`, the `node` that it stands for, and an `open` action.
// A wire goes `from` a box `to` others, and may show a `tensor`, a `text` and an `aside`.
// A view says how tensors are shown: `at` which sizes, whether an axis `isMarked` or an element
// `isElementMarked`, and whether formulas are enough (`isSymbolic`). It may say that a tensor
// `isBlamed`, and ask for `dtypes`.

const [LETTER, LINE, BOX_HEIGHT, LONGEST_SHAPE, LONGEST_NOTE] = [6.9, 14, 26, 46, 44];

function dimSpans(dims, isMarked, spell, between) {
  return dims.flatMap((dim, axis) => {
    const kind = isMarked(axis) ? "marked" : dim.isFixed ? undefined : "dynamic";
    return [...(axis ? [[between]] : []), [spell(dim), kind]];
  });
}

/** Returns dims as spans: their `formulas`, their `numbers`, or both, as far as each is of use. */
function spellings(dims, view, { isMarked = () => false, between = ", ", times = between }) {
  const numbers = dimSpans(dims, isMarked, (dim) => `${dim.size ?? "?"}`, times);
  if (dims.every((dim) => dim.isFixed)) return { numbers };
  const isLong = formulaText(dims).length > LONGEST_SHAPE;
  const formulas = dimSpans(dims, isMarked, (dim) => head(dim.text, isLong ? 14 : 99), between);
  const isKnown = dims.some((dim) => !dim.isFixed && dim.size !== null);
  if (!isKnown || view.isSymbolic) return { formulas };
  return isLong ? { numbers } : { formulas, numbers };
}

const bracketed = (spans) => [["["], ...spans, ["]"]];

/** Returns a line such as `length sequence = 128`, or two lines if that is long. */
function namedLines(word, { formulas, numbers }, wrap = (spans) => spans) {
  const first = [[`${word} `, "aside"], ...wrap(formulas ?? numbers)];
  if (!formulas || !numbers) return [first];
  const second = [[" = ", "aside"], ...wrap(numbers)];
  return lettersIn([...first, ...second]) > 32 ? [first, second] : [[...first, ...second]];
}

/** Returns a shape as lines of spans. A vector's length is named, so that it reads as no value. */
function shapeLines(dims, view, isMarked) {
  if (!dims?.length) return [[[dims ? "scalar" : "unknown shape", "aside"]]];
  const spelled = spellings(dims, view, { isMarked, times: "×" });
  if (dims.length === 1) return namedLines("length", spelled);
  return [spelled.formulas && bracketed(spelled.formulas), spelled.numbers].filter(Boolean);
}

/** Returns the elements of a small tensor, or else its shape and the bounds of its elements. */
function tensorLines(tensor, view) {
  const { dims } = typeOf(tensor, view.at);
  const { elements, bounds } = contentsOf(tensor, view.at);
  const isMarked = (axis) => view.isMarked(tensor, axis);
  const shape = elements && !isMarked(0) ? [] : shapeLines(dims, view, isMarked);
  if (elements) {
    const wrap = dims?.length ? bracketed : undefined;
    const style = { isMarked: (position) => view.isElementMarked?.(tensor, position) };
    return [...shape, ...namedLines("value", spellings(elements, view, style), wrap)];
  }
  if (!bounds) return shape;
  const { formulas, numbers } = spellings(bounds, view, { between: " to " });
  return [...shape, ...namedLines("values", { numbers: numbers ?? formulas })];
}

/** Returns what a tensor is to each If that a wire takes it to. */
function rolesAtIf({ tensor, from, to, isReversed }) {
  const readers = (isReversed ? [from] : to).filter((box) => branchesOf.has(box.node));
  return readers.map(({ node }) => {
    const givers = branchesOf.get(node).filter((branch) => branch.results.includes(tensor));
    if (givers.length) return `result of ${givers.map((branch) => branch.side).join(" and ")}`;
    if (!nodes.reads[node].includes(tensor)) return null;
    return isCaptured(node, tensor) ? "read in a branch" : "condition";
  });
}

const lettersIn = (line) => line.reduce((sum, [text]) => sum + text.length, 0);

function measureLabel(wire, view) {
  const roles = [...new Set(rolesAtIf(wire))].filter(Boolean).map((text) => [[text, "branch"]]);
  const remarks = [wire.text, wire.aside].filter(Boolean).map((text) => [[text, "aside"]]);
  const shown = wire.tensor === undefined ? [] : tensorLines(wire.tensor, view);
  const isBlamed = view.isBlamed?.(wire.tensor);
  const dtype = view.dtypes && shown.length > 0 && typeOf(wire.tensor, view.at).dtype;
  const dtypes = dtype && dtype !== "?" ? [[[dtype, isBlamed ? "marked" : undefined]]] : [];
  const lines = [...roles, ...dtypes, ...shown, ...remarks];
  const width = greatest(lines.map(lettersIn)) * LETTER + 8;
  wire.label = { lines, width, height: lines.length * LINE + 2 };
  wire.isMarked = isBlamed || lines.flat().some(([, kind]) => kind === "marked");
}

/** Names the branch of the node in focus, and that of every node if they are not all in one. */
function noteBranches(boxes) {
  const drawn = boxes.filter((box) => box.node !== undefined);
  const isMixed = new Set(drawn.map((box) => branchAround.get(box.node))).size > 1;
  for (const box of drawn.filter((box) => isMixed || box.isFocus)) {
    const branch = branchAround.get(box.node);
    if (branch) box.note = `${branch.side} branch of ${tail(shortNameOf(branch.owner), 26)}`;
  }
}

function measureBox(box) {
  Object.assign(box, { title: head(box.title, 32), detail: tail(box.detail ?? "", 26) });
  const lines = [...(box.note ? [[box.note, "aside holds"]] : []), ...(box.attributes ?? [])];
  box.lines = lines.map(([text, kind]) => [head(text, LONGEST_NOTE), kind]);
  const words = [box.title, box.detail, box.role].filter(Boolean).join(" ");
  box.width = Math.max(words.length, ...box.lines.map(([text]) => text.length)) * LETTER + 26;
  box.height = BOX_HEIGHT + box.lines.length * LINE;
}

const frame = ({ width, height }, rx) =>
  svg("rect", { x: -width / 2, y: -height / 2, width, height, rx });
const placed = ({ x, y }) => `translate(${x.toFixed(1)} ${y.toFixed(1)})`;
const curve = (x, y, toX, toY) =>
  `M${x} ${y}C${x} ${(y + toY) / 2} ${toX} ${(y + toY) / 2} ${toX} ${toY}`;

/** Returns where a line from `cell` meets a box: as straight as the box's width allows. */
function portOf(box, cell) {
  const reach = box.width / 2 - 12;
  return Math.min(Math.max(cell.x, box.x - reach), box.x + reach);
}

function wireElement(wire) {
  const { from, cells, label } = wire;
  let [x, y] = [portOf(from, label), from.y + from.height / 2];
  let line = "";
  let arrows = wire.isReversed ? `M${x} ${y}l3.5 6h-7z` : "";
  for (const cell of cells) {
    line += `${curve(x, y, cell.x, cell.y - cell.span / 2)}v${cell.span}`;
    [x, y] = [cell.x, cell.y + cell.span / 2];
  }
  for (const reader of wire.to) {
    const cell = cells[reader.row - from.row - 2];
    const [toX, toY] = [portOf(reader, cell), reader.y - reader.height / 2];
    line += `${curve(cell.x, cell.y + cell.span / 2, toX, toY - 4)}v4`;
    if (!wire.isReversed) arrows += `M${toX} ${toY}l3.5 -6h-7z`;
  }
  const kind = `${wire.isMarked ? "offending" : ""} ${wire.isGap ? "gap" : ""}`;
  return svg(
    "g",
    { class: `wire ${kind}` },
    svg("path", { d: line }),
    svg("path", { class: "arrow", d: arrows }),
  );
}

function labelElement({ label, tensor }, view) {
  const type = tensor === undefined ? null : typeOf(tensor, view.at);
  const lines = label.lines.map((line, index) =>
    svg(
      "text",
      { y: (index - (label.lines.length - 1) / 2) * LINE },
      line.map(([text, kind]) => svg("tspan", { class: kind }, text)),
    ),
  );
  const about = type && `${nameOf(tensor)}\n${type.dtype} ${formulaText(type.dims)}`;
  const tip = about && svg("title", {}, about);
  return svg("g", { class: "label", transform: placed(label) }, tip, frame(label, 3), lines);
}

function boxElement(box) {
  const actions = box.open && {
    tabindex: 0,
    role: "link",
    click: box.open,
    keydown: (event) => event.key === "Enter" && box.open(),
  };
  const top = (-box.lines.length * LINE) / 2;
  const text = svg(
    "text",
    { y: top },
    box.role && svg("tspan", { class: "role" }, `${box.role} `),
    svg("tspan", { class: "title" }, box.title),
    box.detail && svg("tspan", { class: "aside" }, ` ${box.detail}`),
  );
  return svg(
    "g",
    { class: `box ${box.kind}`, transform: placed(box), ...actions },
    svg("title", {}, box.tip ?? box.title),
    frame(box, 6),
    text,
    box.lines.map(([line, kind], at) => svg("text", { class: kind, y: top + (at + 1) * LINE }, line)),
  );
}

/** Draws into `canvas`. Unless `options` change the view, it is at the typed sizes. */
function draw(canvas, { boxes, wires }, options = {}) {
  const view = { at: sizes, isMarked: () => false, isSymbolic: data.fails, ...options };
  if (!boxes.length) {
    fill(canvas, faint("There are only constants here."));
    return;
  }
  noteBranches(boxes);
  boxes.forEach(measureBox);
  for (const wire of wires) measureLabel(wire, view);
  const { width, height } = layOut(boxes, wires);
  const labels = wires.map((wire) => labelElement(wire, view));
  const parts = [wires.map(wireElement), labels, boxes.map(boxElement)];
  const viewBox = `0 0 ${width} ${height}`;
  const picture = svg("svg", { width, viewBox, role: "group", "aria-label": "Graph" }, parts);
  picture.style.minWidth = `${0.75 * width}px`; // it shrinks to fit only while it can be read
  fill(canvas, picture);
  const centre = boxes.find((box) => box.isFocus) ?? boxes[0];
  const scale = picture.clientWidth / width;
  canvas.scrollLeft = centre.x * scale - canvas.clientWidth / 2;
  canvas.scrollTop = centre.y * scale - canvas.clientHeight * 0.7;
}

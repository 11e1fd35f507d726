// Boxes and wires as SVG.
//
// A box has a `title`, a `detail`, a `tip`, a `kind`, and may have a `role` and an `open` action.
// A wire goes `from` a box `to` others, and may show a `tensor`, a `text` and an `aside`.

const [LETTER, LINE, BOX_HEIGHT, LONGEST_SHAPE] = [6.9, 14, 26, 46];

function dimSpans(dims, isMarked, spell, between) {
  return dims.flatMap((dim, axis) => {
    const kind = isMarked(axis) ? "marked" : dim.isFixed ? undefined : "dynamic";
    return [...(axis ? [[between]] : []), [spell(dim), kind]];
  });
}

/** Returns a shape as lines of spans: the formulas unless they are long, then the sizes. */
function shapeLines(tensor, isMarked) {
  const { dims } = typeOf(tensor, sizes);
  if (!dims?.length) return [[[dims ? "scalar" : "unknown shape", "aside"]]];
  const spans = (spell, between) =>
    dimSpans(dims, (axis) => isMarked(tensor, axis), spell, between);
  const product = spans((dim) => `${dim.size ?? "?"}`, "×");
  const numbers = dims.length > 1 ? product : [["["], ...product, ["]"]];
  if (dims.every((dim) => dim.isFixed)) return [numbers];
  const isLong = formulaText(dims).length > LONGEST_SHAPE;
  const formulas = [["["], ...spans((dim) => head(dim.text, isLong ? 14 : 99), ", "), ["]"]];
  const isKnown = dims.some((dim) => !dim.isFixed && dim.size !== null);
  if (!isKnown || data.fails) return [formulas];
  return isLong ? [numbers] : [formulas, numbers];
}

function measureLabel(wire, isMarked) {
  const remarks = [wire.text, wire.aside].filter(Boolean).map((text) => [[text, "aside"]]);
  const shape = wire.tensor === undefined ? [] : shapeLines(wire.tensor, isMarked);
  const lines = [...shape, ...remarks];
  const letters = lines.map((line) => line.reduce((sum, [text]) => sum + text.length, 0));
  wire.label = { lines, width: greatest(letters) * LETTER + 8, height: lines.length * LINE + 2 };
  wire.isMarked = lines.flat().some(([, kind]) => kind === "marked");
}

function measureBox(box) {
  Object.assign(box, { title: head(box.title, 32), detail: tail(box.detail ?? "", 26) });
  const words = [box.title, box.detail, box.role].filter(Boolean).join(" ");
  Object.assign(box, { width: words.length * LETTER + 26, height: BOX_HEIGHT });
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
  const kind = wire.isMarked ? "offending" : wire.isGap ? "gap" : "";
  return svg(
    "g",
    { class: `wire ${kind}` },
    svg("path", { d: line }),
    svg("path", { class: "arrow", d: arrows }),
  );
}

function labelElement({ label, tensor }) {
  const type = tensor === undefined ? null : typeOf(tensor, sizes);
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
  const text = svg(
    "text",
    {},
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
  );
}

/** Draws into `canvas`. `isMarked` is asked of a tensor and an axis. */
function draw(canvas, { boxes, wires }, isMarked = () => false) {
  if (!boxes.length) {
    fill(canvas, faint("There are only constants here."));
    return;
  }
  boxes.forEach(measureBox);
  for (const wire of wires) measureLabel(wire, isMarked);
  const { width, height } = layOut(boxes, wires);
  const parts = [wires.map(wireElement), wires.map(labelElement), boxes.map(boxElement)];
  const viewBox = `0 0 ${width} ${height}`;
  const picture = svg("svg", { width, viewBox, role: "group", "aria-label": "Graph" }, parts);
  picture.style.minWidth = `${0.75 * width}px`; // it shrinks to fit only while it can be read
  fill(canvas, picture);
  const centre = boxes.find((box) => box.isFocus) ?? boxes[0];
  const scale = picture.clientWidth / width;
  canvas.scrollLeft = centre.x * scale - canvas.clientWidth / 2;
  canvas.scrollTop = centre.y * scale - canvas.clientHeight * 0.7;
}

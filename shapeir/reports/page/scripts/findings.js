// The drawings of findings, and of the node that refuses the typed sizes.

const MOST_REPEATS = 60;
const REFUSED_SHAPES =
  "The model's formulas hold only at sizes that the contract accepts, " +
  "so from the node that breaks onwards no sizes are given.";

const nodeLink = (node) => link(keyOf(node), () => reveal(node));

/** Returns the view at the sizes at which a finding's node fails. Other dims keep their start. */
function failingView({ nodes: [focus], sizes: failing }) {
  const known = [...data.dims.map((dim) => [dim.name, dim.start]), ...failing];
  const given = new Map(known.map(([name, size]) => [name, parsed(size ?? "")]));
  const values = evaluate(data.formulas, given);
  const clause = data.clauses.find(({ node, holds }) => node === focus && values[holds] === 0n);
  const at = { given, values, reached: focus, clause: clause ?? { node: focus, dims: [] } };
  return { at, isSymbolic: false };
}

/** Returns a test of whether an axis of a tensor is one that a broken clause is about. */
function offendsIn(clause) {
  const reads = new Set(nodes.reads[clause.node]);
  return (tensor, axis) =>
    reads.has(tensor) && clause.dims.includes(data.types[tensors.types[tensor]][1]?.[axis]);
}

const isAmong = (marks) => (tensor, place) =>
  marks.some((mark) => mark[0] === tensor && mark[1] === place);

function drawFinding(canvas, finding) {
  const { related, culprits, marks, severity } = finding;
  const [focus] = finding.nodes;
  const isWay = marks.some(([tensor]) => !nodes.reads[focus].includes(tensor));
  const way = isWay ? marks : [];
  const passed = new Set(way.map(([tensor]) => producerOf(tensor)));
  const others = related.filter((node) => !passed.has(node));
  const depth = isWay || related.length ? 1 : 2;
  const shown = { culprits, related: others, way, depth };
  const around = excerpt(focus, { ...shown, kind: severity, role: severity });
  // The way of an axis is about every size, and a batch of 1 would hide that rows mix.
  const view = finding.sizes.length ? failingView(finding) : isWay ? { isSymbolic: true } : {};
  const offends = view.at && offendsIn(view.at.clause);
  const isMarked = (tensor, axis) => isAmong(marks)(tensor, axis) || offends?.(tensor, axis);
  const isBlamed = (tensor) => culprits.some(({ operand }) => operand === tensor);
  const dtypes = finding.isAboutDtypes;
  const isElementMarked = (tensor, at) =>
    (isBlamed(tensor) && !dtypes) || isAmong(finding.elements)(tensor, at);
  draw(canvas, around, { ...view, isMarked, isElementMarked, isBlamed, dtypes });
  if (!view.at) return;
  const caption = `Drawn at the sizes that fail: ${spelled(view.at.given)}`;
  canvas.prepend(html("p", { class: "caption" }, caption));
}

function repeatsOf(others) {
  const unlisted = others.length - MOST_REPEATS;
  return html(
    "details",
    { class: "repeats" },
    html("summary", {}, `and ${grouped(others.length)} more like it`),
    others.slice(0, MOST_REPEATS).map((node) => html("div", {}, nodeLink(node))),
    unlisted > 0 && faint(`and ${counted(unlisted, "other")}, which the outline marks`),
  );
}

function startFinding(element, index) {
  const finding = data.findings[index];
  const [first, ...others] = finding.nodes;
  const canvas = find(".canvas", element);
  if (first === undefined || !canvas) return;
  const show = () => element.open && drawFinding(canvas, finding);
  fill(find(".at", element), nodeLink(first), others.length > 0 && repeatsOf(others));
  element.addEventListener("toggle", show);
  watch(show);
}

function showRefusal() {
  const clause = data.fails ? null : sizes.clause; // no node is first if the model never runs
  find("#refusal").hidden = !clause;
  if (!clause) return;
  const rows = [
    ["at", nodeLink(clause.node)],
    ["needs", texts[clause.need]],
    ["that is", texts[clause.text] && html("code", {}, texts[clause.text])],
  ];
  const terms = rows.filter(([, value]) => value);
  fill(
    find("#reason"),
    html("h3", {}, `${operatorOf(clause.node)} is the first node to break`),
    html("dl", {}, terms.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    html("p", { class: "faint" }, REFUSED_SHAPES),
  );
  const around = excerpt(clause.node, { kind: "error", role: "fails" });
  draw(find("#refusal .canvas"), around, { isMarked: offendsIn(clause) });
}

function startFindings() {
  document.querySelectorAll(".finding").forEach(startFinding);
  watch(showRefusal);
}

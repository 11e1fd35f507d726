// The drawings of findings, and of the node that refuses the typed sizes.

const MOST_REPEATS = 60;
const REFUSED_SHAPES =
  "The model's formulas hold only at sizes that the contract accepts, " +
  "so from the node that breaks onwards no sizes are given.";

const nodeLink = (node) => link(keyOf(node), () => reveal(node));

function drawFinding(canvas, { nodes: [focus], causes, named, marks, severity }) {
  const marked = marks.map(([tensor]) => tensor);
  const depth = causes.length ? 1 : 2;
  const isMarked = (tensor, axis) => marks.some(([t, a]) => t === tensor && a === axis);
  const around = excerpt(focus, { causes, named, marked, depth, kind: severity, role: severity });
  draw(canvas, around, isMarked);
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
  const { clause } = sizes;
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
  const reads = new Set(nodes.reads[clause.node]);
  const isMarked = (tensor, axis) =>
    reads.has(tensor) && clause.dims.includes(data.types[tensors.types[tensor]][1]?.[axis]);
  const around = excerpt(clause.node, { kind: "error", role: "fails" });
  draw(find("#refusal .canvas"), around, isMarked);
}

function startFindings() {
  document.querySelectorAll(".finding").forEach(startFinding);
  watch(showRefusal);
}

// The model's nodes and tensors. Each is a number, and nodes are numbered in running order.

const data = JSON.parse(find("#data").textContent);
const { texts, nodes, tensors } = data;

const nameIn = (names, number) => texts[names[2 * number]] + texts[names[2 * number + 1]];
const keyOf = (node) => nameIn(nodes.names, node);
const nameOf = (tensor) => nameIn(tensors.names, tensor);
const operatorOf = (node) => texts[nodes.operators[node]];
const attributesOf = (node) =>
  data.attributes[nodes.attributes[node]].map((pair) => pair.map((row) => texts[row]));
const producerOf = (tensor) => tensors.producers[tensor];

const outputsOf = nodes.reads.map(() => []);
const readersOf = tensors.producers.map(() => []);
tensors.producers.forEach((node, tensor) => outputsOf[node].push(tensor));
nodes.reads.forEach((reads, node) => reads.forEach((tensor) => readersOf[tensor].push(node)));

/** The nodes that rest on stored values alone. */
const constants = new Set();
const isConstant = (node) => constants.has(node);
nodes.reads.forEach((reads, node) => {
  const operator = operatorOf(node);
  const isStored = operator === "Constant" || operator === "initializer";
  const isDerived = reads.length > 0 && reads.map(producerOf).every(isConstant);
  if (isStored || (isDerived && operator !== "output")) constants.add(node);
});

/** The branch of an If that each node is directly in, and the branches of each If. */
const [branchAround, branchesOf] = [new Map(), new Map()];
for (const branch of data.branches) {
  for (const node of branch.nodes) branchAround.set(node, branch);
  branchesOf.set(branch.owner, [...(branchesOf.get(branch.owner) ?? []), branch]);
}

/** Returns which branch of an If runs: 0 for `then_branch`, 1 for the other, null if not known. */
function branchTaken({ condition }, values) {
  return (values[condition] ?? null) === null ? null : Number(values[condition] === 0n);
}

/** Returns whether a node is in a branch, at any depth, that does not run at some `sizes`. */
function isSkipped(node, sizes) {
  const holds = ({ span: [from, to] }, inner) => inner >= from && inner < to;
  const isLeftOut = (branch) => {
    if (branchTaken(branch, sizes.values) !== Number(branch.side === "then")) return false;
    // A condition is simplified by the contract, so it may be untrue of sizes that break that.
    const isFixed = data.formulas[branch.condition][0] === "number";
    return !sizes.clause || !(isFixed || holds(branch, sizes.clause.node));
  };
  sizes.skipped ??= data.branches.filter(isLeftOut);
  return sizes.skipped.some((branch) => holds(branch, node));
}

const reaches = (node, sizes) => node < sizes.reached && !isSkipped(node, sizes);

/** Returns whether a node is an If that reads a tensor only through the nodes in its branches. */
const isCaptured = (node, tensor) =>
  branchesOf.has(node) &&
  nodes.reads[node][0] !== tensor &&
  !branchesOf.get(node).some((branch) => branch.results.includes(tensor));

/** The severity of the worst finding at each node. Findings come worst first. */
const severityAt = new Map(
  data.findings.flatMap((each) => each.nodes.map((node) => [node, each.severity])).reverse(),
);

/** Returns the end of a node's key, without what its operator already says. */
function shortNameOf(node) {
  const operator = operatorOf(node);
  const key = keyOf(node);
  if (key.startsWith(`${operator}:`)) return key.slice(operator.length + 1);
  return key.split("/").filter(Boolean).slice(-2).join("/");
}

/** Returns a tensor's type, with each dim's formula as text and its size at the typed `sizes`. */
function typeOf(tensor, sizes) {
  // Past the node that breaks nothing runs. Before it, only the early types hold.
  const isReached = reaches(producerOf(tensor), sizes);
  const row = (sizes.clause && isReached ? tensors.early : tensors.types)[tensor];
  const [dtype, formulas, spellings, padded] = data.types[row];
  const dims = formulas?.map((formula, axis) => {
    const isFixed = data.formulas[formula][0] === "number";
    const size = isReached || isFixed ? sizes.values[formula] : null;
    return { isFixed, size, text: texts[spellings[axis]] };
  });
  const stored = isReached ? padded?.map((formula) => sizes.values[formula] ?? "?") : null;
  return { dtype, dims, stored, isReached };
}

/** Returns a tensor's `elements` or their `bounds`, if they are known, in the form of dims. */
function contentsOf(tensor, sizes) {
  const { elements, bounds } = data.contents[data.contentsOf[tensor]] ?? {};
  const isReached = reaches(producerOf(tensor), sizes);
  const asDim = ([formula, spelling]) => {
    const text = texts[spelling];
    if (formula === null || data.formulas[formula][0] === "number") {
      return { isFixed: true, size: text, text };
    }
    return { isFixed: false, size: isReached ? sizes.values[formula] : null, text };
  };
  return { elements: elements?.map(asDim), bounds: bounds?.map(asDim) };
}

const formulaText = (dims) => (dims ? `[${dims.map((dim) => dim.text).join(", ")}]` : "[...]");
const sizeText = (dims) =>
  dims?.map((dim) => dim.size ?? "?").join("×") || (dims ? "scalar" : "?");

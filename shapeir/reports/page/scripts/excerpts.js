// Choosing the few nodes around one that are worth drawing.

const [MOST_SOURCES, MOST_READERS, PATH_END, FURTHEST_SEARCH] = [6, 3, 3, 20000];
const [LONGEST_WHOLE_WAY, MOST_MOVES, MOST_ATTRIBUTES] = [6, 4, 6];

function nodeBox(node) {
  const isEnd = ["input", "output"].includes(operatorOf(node));
  return {
    node,
    title: operatorOf(node),
    detail: shortNameOf(node) === operatorOf(node) ? "" : shortNameOf(node),
    tip: keyOf(node),
    kind: severityAt.get(node) ?? (isConstant(node) || isEnd ? "quiet" : ""),
    open: () => reveal(node),
  };
}

const isOperand = (culprit) => culprit.operand !== null;

/** Returns a line for each attribute of a node. One that is to blame comes first, and is marked. */
function attributeLines(node, culprits) {
  const spelled = new Map(attributesOf(node));
  const blamed = culprits.filter((culprit) => culprit.node === node && culprit.attribute);
  const marked = new Set(blamed.map(({ attribute }) => attribute));
  const lines = [...new Set([...marked, ...spelled.keys()])].map((name) => [
    `${name} = ${spelled.get(name) ?? "its default"}`,
    marked.has(name) ? "attribute marked" : "attribute aside",
  ]);
  if (lines.length <= MOST_ATTRIBUTES) return lines;
  const shown = lines.slice(0, MOST_ATTRIBUTES - 1);
  return [...shown, [`and ${lines.length - shown.length} more attributes`, "aside"]];
}

/** Returns, for each node upstream of `focus`, the next one on a shortest way to it. */
function waysTo(focus, causes) {
  const next = new Map([[focus, null]]);
  const earliest = Math.min(...causes);
  for (const node of next.keys()) {
    if (next.size > FURTHEST_SEARCH || causes.every((cause) => next.has(cause))) break;
    for (const source of nodes.reads[node].map(producerOf)) {
      if (source >= earliest && !next.has(source)) next.set(source, node);
    }
  }
  return next;
}

/** Returns the nodes from each cause to the focus, and the gaps left in long ways. */
function pathsTo(focus, causes) {
  const [next, kept, gaps] = [waysTo(focus, causes), [], []];
  for (const cause of causes) {
    const path = [];
    for (let node = cause; node !== null; node = next.get(node) ?? null) path.push(node);
    const skipped = path.length - 2 * PATH_END;
    if (skipped > 1) {
      path.splice(PATH_END, skipped);
      gaps.push({ from: path[PATH_END - 1], to: path[PATH_END], skipped });
    }
    kept.push(...path);
  }
  return { kept, gaps };
}

/** Returns the nodes on the way of an axis that move it to another place, or change its size. */
function moversOn(way) {
  const dimAt = ([tensor, axis]) => `${axis} ${data.types[tensors.types[tensor]][1]?.[axis]}`;
  const moves = way.filter((step, index) => index > 0 && dimAt(step) !== dimAt(way[index - 1]));
  return moves.map(([tensor]) => producerOf(tensor));
}

/** Returns the nodes to draw of an axis's way, a list of tensors and axes, and the gaps left. */
function alongAxis(way, focus, causes) {
  const movers = new Set([...moversOn(way).slice(-MOST_MOVES), ...causes]);
  const steps = way.map(([tensor], index) => ({ tensor, index, node: producerOf(tensor) }));
  const isEnd = (index) => index === 0 || index === way.length - 1;
  const shown = steps.filter(
    ({ node, index }) => way.length <= LONGEST_WHOLE_WAY || isEnd(index) || movers.has(node),
  );
  const gaps = shown.flatMap(({ tensor, index, node }, at) => {
    const next = shown[at + 1] ?? { node: focus, index: way.length };
    const skipped = next.index - index - 1;
    const isDirect = !skipped && nodes.reads[next.node].includes(tensor);
    return isDirect ? [] : [{ from: node, to: next.node, tensor, skipped }];
  });
  return { kept: shown.map((step) => step.node), gaps };
}

const sourcesOf = (node, most) => nodes.reads[node].slice(0, most).map(producerOf);

/** Returns a wire for each tensor that passes between the nodes that have a box. */
function wiresAmong(boxOf, focus) {
  const wires = new Map();
  const wireOf = (tensor) => {
    const from = boxOf.get(producerOf(tensor));
    return wires.get(tensor) ?? wires.set(tensor, { from, tensor, to: [] }).get(tensor);
  };
  for (const [node, box] of boxOf) {
    const isDrawn = (tensor) => producerOf(tensor) < node && boxOf.has(producerOf(tensor));
    for (const tensor of nodes.reads[node].filter(isDrawn).slice(0, 2 * MOST_SOURCES)) {
      wireOf(tensor).to.push(box);
    }
  }
  outputsOf[focus].slice(0, MOST_READERS).forEach(wireOf);
  return [...wires.values()];
}

/**
 * Returns the boxes and wires around `focus`: `depth` steps up, one down, from its `culprits`
 * and `related` nodes, and along the `way` of an axis.
 */
function excerpt(focus, options) {
  const { culprits = [], related = [], way = [], depth = 1, kind = "chosen", role } = options;
  const causes = [...new Set([...culprits.map(({ node }) => node), ...related])];
  const offTheWay = causes.filter((node) => !way.some(([tensor]) => producerOf(tensor) === node));
  const routes = [pathsTo(focus, offTheWay), alongAxis(way, focus, causes)];
  const [kept, gaps] = ["kept", "gaps"].map((part) => routes.flatMap((route) => route[part]));
  let sources = sourcesOf(focus, MOST_SOURCES);
  kept.push(focus, ...sources);
  for (let step = 1; step < depth && sources.length <= 3; step++) {
    sources = sources.flatMap((node) => sourcesOf(node, 2)).filter((node) => !isConstant(node));
    kept.push(...sources);
  }
  kept.push(...offTheWay.flatMap((node) => sourcesOf(node, 1)));
  kept.push(...culprits.filter(isOperand).map(({ operand }) => producerOf(operand)));
  const readers = [...new Set(outputsOf[focus].flatMap((tensor) => readersOf[tensor]))];
  kept.push(...readers.slice(0, role ? 1 : MOST_READERS));

  const boxOf = new Map([...new Set(kept)].sort((a, b) => a - b).map((n) => [n, nodeBox(n)]));
  const centre = Object.assign(boxOf.get(focus), { kind, role, isFocus: true });
  for (const node of [focus, ...causes]) boxOf.get(node).attributes = attributeLines(node, culprits);
  const blamed = new Set(culprits.filter((each) => !isOperand(each)).map(({ node }) => node));
  const word = blamed.size > 1 ? "possible cause" : "cause";
  for (const node of blamed) {
    const marks = node === focus ? { role: `${role}, ${word}` } : { kind: "cause", role: word };
    Object.assign(boxOf.get(node), marks);
  }
  const [boxes, wires] = [[...boxOf.values()], wiresAmong(boxOf, focus)];
  for (const { from, to, tensor, skipped } of gaps.filter((gap) => gap.from < gap.to)) {
    const text = skipped > 0 && `through ${counted(skipped, "node")}`;
    wires.push({ from: boxOf.get(from), to: [boxOf.get(to)], tensor, text, isGap: true });
  }
  const axes = new Map(way);
  for (const wire of wires.filter(({ tensor }) => axes.has(tensor))) {
    wire.aside = `on axis ${axes.get(wire.tensor)}`;
  }
  const unseen = nodes.reads[focus].length - wires.filter((w) => w.to.includes(centre)).length;
  if (unseen > 0) {
    boxes.unshift({ title: "…", kind: "quiet" });
    wires.push({ from: boxes[0], to: [centre], text: counted(unseen, "more input"), isGap: true });
  }
  return { boxes, wires };
}

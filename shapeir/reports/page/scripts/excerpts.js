// Choosing the few nodes around one that are worth drawing.

const [MOST_SOURCES, MOST_READERS, PATH_END, FURTHEST_SEARCH] = [6, 3, 3, 20000];

function nodeBox(node) {
  const isEnd = ["input", "output"].includes(operatorOf(node));
  return {
    title: operatorOf(node),
    detail: shortNameOf(node) === operatorOf(node) ? "" : shortNameOf(node),
    tip: keyOf(node),
    kind: severityAt.get(node) ?? (isConstant(node) || isEnd ? "quiet" : ""),
    open: () => reveal(node),
  };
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

/** Returns the boxes and wires around `focus`: `depth` steps up, one down, and from its causes. */
function excerpt(focus, options) {
  const { causes = [], named = [], marked = [], depth = 1, kind = "chosen", role } = options;
  const { kept, gaps } = pathsTo(focus, causes);
  let sources = sourcesOf(focus, MOST_SOURCES);
  kept.push(focus, ...sources, ...marked.slice(0, MOST_SOURCES).map(producerOf));
  for (let step = 1; step < depth && sources.length <= 3; step++) {
    sources = sources.flatMap((node) => sourcesOf(node, 2)).filter((node) => !isConstant(node));
    kept.push(...sources);
  }
  kept.push(...causes.flatMap((node) => sourcesOf(node, 1)));
  const readers = [...new Set(outputsOf[focus].flatMap((tensor) => readersOf[tensor]))];
  kept.push(...readers.slice(0, role ? 1 : MOST_READERS));

  const boxOf = new Map([...new Set(kept)].sort((a, b) => a - b).map((n) => [n, nodeBox(n)]));
  for (const cause of causes) boxOf.get(cause).kind = "related";
  for (const cause of named) Object.assign(boxOf.get(cause), { kind: "cause", role: "cause" });
  const centre = Object.assign(boxOf.get(focus), { kind, role, isFocus: true });
  const [boxes, wires] = [[...boxOf.values()], wiresAmong(boxOf, focus)];
  for (const { from, to, skipped } of gaps.filter((gap) => gap.from < gap.to)) {
    const text = `through ${counted(skipped, "node")}`;
    wires.push({ from: boxOf.get(from), to: [boxOf.get(to)], text, isGap: true });
  }
  const unseen = nodes.reads[focus].length - wires.filter((w) => w.to.includes(centre)).length;
  if (unseen > 0) {
    boxes.unshift({ title: "…", kind: "quiet" });
    wires.push({ from: boxes[0], to: [centre], text: counted(unseen, "more input"), isGap: true });
  }
  return { boxes, wires };
}

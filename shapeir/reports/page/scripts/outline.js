// The model as a tree of parts, none of which has too many children to list or to draw.
//
// A part is one `node`, or a group with a `name` and `children`.

const MOST_CHILDREN = 48;
const SEVERITIES = ["error", "warning", "info"];
const partOf = [];

/** The operators that a reader looks for first, by a part of their name. */
const LANDMARK = /MatMul|Gemm|Einsum|Softmax|Conv(?!ert)|Attention|^(LSTM|GRU|RNN|If|Loop|Scan)$/;
const isLandmark = (node) => LANDMARK.test(operatorOf(node));

const groupOf = (name, children = []) => ({ name, children });

const isOperator = (node) => !["input", "initializer", "output"].includes(operatorOf(node));

function sharedStart(a, b) {
  const parting = a.findIndex((name, depth) => name !== b[depth]);
  return parting < 0 ? a : a.slice(0, parting);
}

/** Exporters name no module for constants and shape arithmetic, so those join their readers. */
function modulePaths() {
  const known = data.modules.map((path) => path.map((text) => texts[text]));
  const paths = nodes.modules.map((row, n) => (isOperator(n) ? known[row] : [`${operatorOf(n)}s`]));
  const isIndex = (tensor) => data.types[tensors.types[tensor]][0] === "int64";
  for (let node = paths.length - 1; node >= 0; node--) {
    if (paths[node].length || !(isConstant(node) || outputsOf[node].every(isIndex))) continue;
    const readers = outputsOf[node].flatMap((tensor) => readersOf[tensor]).filter(isOperator);
    if (readers.length) paths[node] = readers.map((reader) => paths[reader]).reduce(sharedStart);
  }
  return paths;
}

/** Returns the nodes in running order, but with each computed constant where it is first read. */
function inOrderOfUse() {
  const turns = [...nodes.reads.keys()];
  for (let node = turns.length - 1; node >= 0; node--) {
    if (!isConstant(node) || !isOperator(node)) continue;
    const uses = outputsOf[node].flatMap((tensor) => readersOf[tensor]).map((n) => turns[n]);
    if (uses.length) turns[node] = uses.reduce((a, b) => Math.min(a, b));
  }
  return [...turns.keys()].sort((a, b) => turns[a] - turns[b]);
}

const modulesOf = modulePaths();

function byModule() {
  const root = groupOf("");
  for (const node of inOrderOfUse()) {
    let group = root;
    for (const name of modulesOf[node]) {
      group.inner ??= new Map();
      if (!group.inner.has(name)) {
        group.inner.set(name, groupOf(name));
        group.children.push(group.inner.get(name));
      }
      group = group.inner.get(name);
    }
    group.children.push({ node });
  }
  return root;
}

const labelOf = (part) => part.name ?? shortNameOf(part.node).split("/").at(-1);

function rangeOf(parts) {
  if (parts.length === 1) return parts[0];
  const ends = [parts[0].ends?.[0] ?? parts[0], parts.at(-1).ends?.[1] ?? parts.at(-1)];
  return { ...groupOf(ends.map((end) => tail(labelOf(end), 14)).join(" … "), parts), ends };
}

function inRanges(parts) {
  if (parts.length <= MOST_CHILDREN) return parts;
  const size = Math.ceil(parts.length / Math.ceil(parts.length / MOST_CHILDREN));
  const starts = Array.from({ length: Math.ceil(parts.length / size) }, (_, i) => i * size);
  return inRanges(starts.map((start) => rangeOf(parts.slice(start, start + size))));
}

/** Returns the parts in runs, in which those that stand alone have a run of their own. */
function runsOf(parts, standsAlone) {
  const runs = [];
  for (const part of parts) {
    if (standsAlone(part) || !runs.length || standsAlone(runs.at(-1)[0])) runs.push([part]);
    else runs.at(-1).push(part);
  }
  return runs;
}

/** Folds each run of bare nodes, so that modules stay in sight, and landmarks too if they fit. */
function folded(parts) {
  if (parts.length <= MOST_CHILDREN) return parts;
  const fine = runsOf(parts, (part) => part.name || isLandmark(part.node));
  const runs = fine.length <= MOST_CHILDREN ? fine : runsOf(parts, (part) => part.name);
  return inRanges(runs.length > 1 ? runs.map((run) => rangeOf(inRanges(run))) : parts);
}

/** Returns a part with long lists folded, and without the groups that hold just one thing. */
function tidied(part) {
  if (!part.children) return part;
  const children = folded(part.children.map(tidied));
  if (children.length !== 1) return groupOf(part.name, children);
  const [only] = children;
  return { ...only, name: `${part.name}/${labelOf(only)}`, ends: undefined };
}

/** Gives each part its parent, its count of operators, its last node and its worst finding. */
function survey(part, parent) {
  Object.assign(part, { parent, depth: parent ? parent.depth + 1 : 0 });
  if (!part.children) {
    const count = isOperator(part.node) ? 1 : 0;
    const last = isConstant(part.node) ? -1 : part.node;
    partOf[part.node] = Object.assign(part, { count, last, severity: severityAt.get(part.node) });
    return part;
  }
  const children = part.children.map((child) => survey(child, part));
  part.count = children.reduce((sum, child) => sum + child.count, 0);
  part.last = greatest(children.map((child) => child.last), -1);
  part.severity = SEVERITIES.find((each) => children.some((child) => child.severity === each));
  return part;
}

const outline = survey(groupOf("whole model", folded(byModule().children.map(tidied))));

const nodesIn = (part) => (part.children ? part.children.flatMap(nodesIn) : [part.node]);

/** Returns the landmarks that are folded into a group, such as `2 MatMul, Softmax`. */
function landmarksIn(group) {
  if (group.landmarks === undefined) {
    const counts = new Map();
    for (const operator of nodesIn(group).filter(isLandmark).map(operatorOf)) {
      counts.set(operator, (counts.get(operator) ?? 0) + 1);
    }
    const names = [...counts].map(([name, count]) => (count > 1 ? `${count} ${name}` : name));
    group.landmarks = names.join(", ");
  }
  return group.landmarks;
}

const trailTo = (part) => (part ? [...trailTo(part.parent), part] : []);

// The model as a tree of parts, none of which has too many children to list or to draw.
//
// A part is one `node`, or a group with a `name` and `children`.

const MOST_CHILDREN = 48;
const SEVERITIES = ["error", "warning", "info"];
const partOf = [];

const groupOf = (name, children = []) => ({ name, children });

function pathOf(node) {
  const operator = operatorOf(node);
  if (operator === "input" || operator === "output") return [`${operator}s`];
  if (operator === "initializer") return ["initializers"];
  return data.modules[nodes.modules[node]].map((text) => texts[text]);
}

function byModule() {
  const root = groupOf("model");
  nodes.reads.forEach((_, node) => {
    let group = root;
    for (const name of pathOf(node)) {
      group.inner ??= new Map();
      if (!group.inner.has(name)) {
        group.inner.set(name, groupOf(name));
        group.children.push(group.inner.get(name));
      }
      group = group.inner.get(name);
    }
    group.children.push((partOf[node] = { node }));
  });
  return root;
}

const labelOf = (part) => part.name ?? (keyOf(part.node).split("/").at(-1) || keyOf(part.node));

function rangeOf(parts) {
  if (parts.length === 1) return parts[0];
  const ends = [parts[0].ends?.[0] ?? parts[0], parts.at(-1).ends?.[1] ?? parts.at(-1)];
  return { ...groupOf(ends.map((end) => tail(labelOf(end), 18)).join(" … "), parts), ends };
}

function inRanges(parts) {
  if (parts.length <= MOST_CHILDREN) return parts;
  const size = Math.ceil(parts.length / Math.ceil(parts.length / MOST_CHILDREN));
  const starts = Array.from({ length: Math.ceil(parts.length / size) }, (_, i) => i * size);
  return inRanges(starts.map((start) => rangeOf(parts.slice(start, start + size))));
}

/** Folds each run of bare nodes, so that the modules between them stay in sight. */
function folded(parts) {
  if (parts.length <= MOST_CHILDREN) return parts;
  const runs = [];
  for (const part of parts) {
    if (part.children || !runs.length || runs.at(-1)[0].children) runs.push([part]);
    else runs.at(-1).push(part);
  }
  return inRanges(runs.length > 1 ? runs.map((run) => rangeOf(inRanges(run))) : parts);
}

/** Returns a part with long lists folded, and without the groups that hold just one thing. */
function tidied(part) {
  if (!part.children) return part;
  const children = folded(part.children.map(tidied));
  if (children.length !== 1) return groupOf(part.name, children);
  const [only] = children;
  if (!only.children) return { ...only, name: undefined, alias: part.name };
  return groupOf(`${part.name}/${only.name}`, only.children);
}

/** Gives each part its parent, its count of operators, its last node and its worst finding. */
function survey(part, parent) {
  Object.assign(part, { parent, depth: parent ? parent.depth + 1 : 0 });
  if (!part.children) {
    const count = ["input", "initializer", "output"].includes(operatorOf(part.node)) ? 0 : 1;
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

const outline = survey(groupOf("model", folded(byModule().children.map(tidied))));

const nodesIn = (part) => (part.children ? part.children.flatMap(nodesIn) : [part.node]);
const trailTo = (part) => (part ? [...trailTo(part.parent), part] : []);

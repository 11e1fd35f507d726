// The outline as a tree to walk, beside a drawing of the chosen part.

const MOST_BRANCHES = 6;
const expanded = new Set([outline]);
let chosen = outline;

const fullNameOf = (part) => (part.children ? part.name : keyOf(part.node));
const sizeOf = (group) => (group.count ? counted(group.count, "node") : `${nodesIn(group).length}`);

function partBox(part) {
  const open = () => choose(part, { focus: true });
  if (!part.children) return { ...nodeBox(part.node), open };
  const kind = `module ${part.severity ?? ""}`;
  return { title: tail(part.name, 32), detail: sizeOf(part), tip: part.name, kind, open };
}

/** Returns what flows between a group's children, as a map from box to tensor to readers. */
function flowsIn(boxOf, entry, exit) {
  const flows = new Map();
  const add = (from, tensor, to) => {
    if (from === to || isConstant(producerOf(tensor))) return;
    const carried = flows.get(from) ?? flows.set(from, new Map()).get(from);
    (carried.get(tensor) ?? carried.set(tensor, new Set()).get(tensor)).add(to);
  };
  for (const [node, box] of boxOf) {
    for (const read of nodes.reads[node]) add(boxOf.get(producerOf(read)) ?? entry, read, box);
    for (const made of outputsOf[node]) {
      if (readersOf[made].some((reader) => !boxOf.has(reader))) add(box, made, exit);
    }
  }
  return flows;
}

/** Returns one wire for all that a box makes, with the shape of the likeliest activation. */
function wireFrom(from, carried, exit) {
  const weigh = ([tensor, readers]) => {
    const [dtype, dims] = data.types[tensors.types[tensor]];
    const staysInside = readers.size > 1 || !readers.has(exit);
    return 100 * staysInside + 10 * dtype.includes("float") + (dims?.length ?? 0);
  };
  const [tensor] = [...carried].reduce((best, each) => (weigh(each) > weigh(best) ? each : best));
  const to = [...new Set([...carried.values()].flatMap((readers) => [...readers]))];
  const text = carried.size > 1 ? `and ${counted(carried.size - 1, "more tensor")}` : undefined;
  return { from, to, tensor, text };
}

/** What goes to every layer, or leaves from each, would hide the rest, so it is only told. */
function thinned(wire, order, exit, isExitCrowded) {
  const readers = wire.to.toSorted((a, b) => order.get(a) - order.get(b));
  const isCut = isExitCrowded && readers.length > 1 && readers.at(-1) === exit;
  const inner = isCut ? readers.slice(0, -1) : readers;
  const to = inner.length > MOST_BRANCHES ? inner.slice(0, 2) : inner;
  const unseen = [inner.length > to.length && `${inner.length - 2} more parts`, isCut && "outside"];
  const aside = unseen.some(Boolean) && `also to ${unseen.filter(Boolean).join(" and ")}`;
  return { ...wire, to, aside };
}

/** Modules can feed each other, so a wire that leads upwards is laid out the other way round. */
function downwards(wire, order) {
  const isLater = (box) => order.get(box) > order.get(wire.from);
  const back = wire.to.filter((box) => !isLater(box));
  const onward = { ...wire, to: wire.to.filter(isLater) };
  const reversed = back.map((from) => ({ ...wire, from, to: [wire.from], isReversed: true }));
  return onward.to.length ? [onward, ...reversed] : reversed;
}

function overview(group) {
  const parts = group.children.filter((part) => part.last >= 0).sort((a, b) => a.last - b.last);
  const inner = parts.map(partBox);
  const boxOf = new Map(parts.flatMap((part, i) => nodesIn(part).map((node) => [node, inner[i]])));
  const [entry, exit] = ["from outside", "to outside"].map((title) => ({ title, kind: "quiet" }));
  const flows = [...flowsIn(boxOf, entry, exit)].map((flow) => wireFrom(...flow, exit));
  const isUsed = (box) => flows.some((wire) => wire.from === box || wire.to.includes(box));
  const boxes = [...[entry].filter(isUsed), ...inner, ...[exit].filter(isUsed)];
  const order = new Map(boxes.map((box, index) => [box, index]));
  const isExitCrowded = flows.filter((wire) => wire.to.includes(exit)).length > MOST_BRANCHES;
  const wires = flows.map((wire) => thinned(wire, order, exit, isExitCrowded));
  return { boxes, wires: wires.flatMap((wire) => downwards(wire, order)) };
}

function showStage() {
  const steps = trailTo(chosen.parent).map((part) => [
    link(part.name, () => choose(part, { focus: true })),
    faint(" / "),
  ]);
  fill(find("#trail"), steps, html("b", {}, fullNameOf(chosen)));
  const picture = chosen.children ? overview(chosen) : excerpt(chosen.node, { depth: 3 });
  draw(find("#model .canvas"), picture);
}

const visibleIn = (part) => [part, ...(expanded.has(part) ? part.children.flatMap(visibleIn) : [])];

function treeRow(part) {
  const attributes = {
    role: "treeitem",
    tabindex: part === chosen ? 0 : -1,
    title: fullNameOf(part),
    "aria-level": part.depth + 1,
    "aria-selected": part === chosen,
    "aria-expanded": part.children && expanded.has(part),
    click: () => choose(part, { focus: true, expand: part !== chosen || !expanded.has(part) }),
  };
  const row = html(
    "div",
    attributes,
    html("span", { class: "name" }, labelOf(part)),
    part.severity && html("span", { class: `badge ${part.severity}` }, part.severity),
    faint(part.children ? sizeOf(part) : operatorOf(part.node)),
  );
  row.style.setProperty("--depth", part.depth);
  return row;
}

function choose(part, { focus = false, expand = true } = {}) {
  chosen = part;
  for (const ancestor of trailTo(part.parent)) expanded.add(ancestor);
  if (expand && part.children) expanded.add(part);
  else expanded.delete(part);
  const tree = fill(find("#outline"), visibleIn(outline).map(treeRow));
  const row = find('[aria-selected="true"]', tree);
  const [top, bottom] = [row.offsetTop, row.offsetTop + row.offsetHeight - tree.clientHeight];
  tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, bottom));
  if (focus) row.focus({ preventScroll: true });
  showStage();
}

/** Shows a node in the explorer, from anywhere on the page. */
function reveal(node) {
  choose(partOf[node], { focus: true });
  find("#model").scrollIntoView();
}

function walkTree(event) {
  const rows = visibleIn(outline);
  const [at, isOpen] = [rows.indexOf(chosen), expanded.has(chosen)];
  const go = (part) => part && choose(part, { focus: true, expand: expanded.has(part) });
  const toggle = () => choose(chosen, { focus: true, expand: !isOpen });
  const action = {
    ArrowDown: () => go(rows[at + 1]),
    ArrowUp: () => go(rows[at - 1]),
    ArrowRight: () => (isOpen ? go(rows[at + 1]) : toggle()),
    ArrowLeft: () => (isOpen ? toggle() : go(chosen.parent)),
    Home: () => go(rows[0]),
    End: () => go(rows.at(-1)),
    Enter: toggle,
    " ": toggle,
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}

/** Returns the first group that is more than a wrapper around one module. */
function firstOfInterest(group) {
  const bulk = group.children.find((part) => part.children && part.count > 0.9 * group.count);
  return bulk ? firstOfInterest(bulk) : group;
}

function startExplorer() {
  find("#outline").addEventListener("keydown", walkTree);
  choose(firstOfInterest(outline));
  watch(() => {
    const { scrollLeft, scrollTop } = find("#model .canvas");
    showStage();
    find("#model .canvas").scrollTo(scrollLeft, scrollTop);
  });
}

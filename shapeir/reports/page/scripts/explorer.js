// The outline as a tree to walk, beside a drawing of the chosen part.

const [MOST_WIRES, MOST_BRANCHES] = [2, 6];
const expanded = new Set([outline]);
let chosen = outline;

const fullNameOf = (part) => (part.children ? part.name : keyOf(part.node));
const sizeOf = (group) =>
  group.count ? counted(group.count, "node") : grouped(nodesIn(group).length);

function partBox(part) {
  const open = () => choose(part, { focus: true });
  if (!part.children) return { ...nodeBox(part.node), open };
  const kind = `module ${part.severity ?? ""}`;
  const note = landmarksIn(part);
  const tip = [part.name, note].filter(Boolean).join("\n");
  const title = /^(then|else) branch of /.test(part.name) ? part.name : tail(part.name, 32);
  return { title, detail: sizeOf(part), note, tip, kind, open };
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
    const reads = nodes.reads[node].filter((tensor) => !isCaptured(node, tensor));
    for (const read of reads) add(boxOf.get(producerOf(read)) ?? entry, read, box);
    for (const made of outputsOf[node]) {
      if (readersOf[made].some((reader) => !boxOf.has(reader))) add(box, made, exit);
    }
  }
  return flows;
}

/** Returns a wire for each tensor, or if they are many just one, with the main tensor's shape. */
function wiresFrom(from, carried, order) {
  const inOrder = (boxes) => [...new Set(boxes)].sort((a, b) => order.get(a) - order.get(b));
  const wires = [...carried].map(([tensor, readers]) => ({ from, tensor, to: inOrder(readers) }));
  if (wires.length <= MOST_WIRES) return wires;
  const to = inOrder(wires.flatMap((wire) => wire.to));
  const weigh = (wire) => {
    const [dtype, dims] = data.types[tensors.types[wire.tensor]];
    return 100 * (wire.to[0] === to[0]) + 10 * dtype.includes("float") + (dims?.length ?? 0);
  };
  const { tensor } = wires.reduce((best, each) => (weigh(each) > weigh(best) ? each : best));
  return [{ from, to, tensor, text: `and ${counted(wires.length - 1, "more tensor")}` }];
}

/** What goes to every layer, or leaves from each, would hide the rest, so it is only told. */
function thinned(wire, isCut) {
  const inner = isCut ? wire.to.slice(0, -1) : wire.to;
  const to = inner.length > MOST_BRANCHES ? inner.slice(0, 1) : inner;
  const unseen = [inner.length > to.length && `${inner.length - 1} more parts`, isCut && "outside"];
  const aside = unseen.some(Boolean) && `goes to ${unseen.filter(Boolean).join(" and ")}`;
  return { ...wire, to, aside: aside && to.length ? `also ${aside}` : aside };
}

/** Modules can feed each other, so a wire that leads upwards is laid out the other way round. */
function downwards(wire, order) {
  const isLater = (box) => order.get(box) > order.get(wire.from);
  const back = wire.to.filter((box) => !isLater(box));
  const onward = { ...wire, to: wire.to.filter(isLater) };
  const reversed = back.map((from) => ({ ...wire, from, to: [wire.from], isReversed: true }));
  return onward.to.length || !back.length ? [onward, ...reversed] : reversed;
}

function overview(group) {
  const parts = group.children.filter((part) => part.last >= 0).sort((a, b) => a.last - b.last);
  const inner = parts.map(partBox);
  const boxOf = new Map(parts.flatMap((part, i) => nodesIn(part).map((node) => [node, inner[i]])));
  const [entry, exit] = ["from outside", "to outside"].map((title) => ({ title, kind: "quiet" }));
  const order = new Map([entry, ...inner, exit].map((box, index) => [box, index]));
  const flows = [...flowsIn(boxOf, entry, exit)].flatMap((flow) => wiresFrom(...flow, order));
  const leaving = flows.filter((wire) => wire.to.at(-1) === exit);
  const isCut = (wire) =>
    leaving.length > MOST_BRANCHES && leaving.includes(wire) && wire.from !== inner.at(-1);
  const wires = flows.map((wire) => thinned(wire, isCut(wire)));
  const isUsed = (box) => wires.some((wire) => wire.from === box || wire.to.includes(box));
  const boxes = [...[entry].filter(isUsed), ...inner, ...[exit].filter(isUsed)];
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

function choose(part, { focus = false, expand = true, action = null } = {}) {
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
  remember(action);
}

/** Shows a node or a group in the explorer, from anywhere on the page. */
function revealPart(part) {
  choose(part, { focus: true });
  find("#model").scrollIntoView();
}

const reveal = (node) => revealPart(partOf[node]);

function walkTree(event) {
  const rows = visibleIn(outline);
  const [at, isOpen] = [rows.indexOf(chosen), expanded.has(chosen)];
  const byKey = { focus: true, action: walkTree };
  const go = (part) => part && choose(part, { ...byKey, expand: expanded.has(part) });
  const toggle = () => choose(chosen, { ...byKey, expand: !isOpen });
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

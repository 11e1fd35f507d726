// The search, which finds modules, nodes and tensors.

const NODES_AT_A_TIME = 10;
let [foundModules, foundNodes] = [[], []];

/** Returns a test of whether a text has every word of the query. `2x3` and `2, 3` match `2×3`. */
function matcherOf(query) {
  const words = query.toLowerCase().replace(/(?<=\d)\s*([,x×])\s*(?=\d)/g, "$1").split(/\s+/);
  const spellings = words.map((word) => [word, word.replace(/(?<=\d)[,x](?=\d|$)/g, "×")]);
  return (text) => {
    const lower = text.toLowerCase();
    return spellings.every(([word, product]) => lower.includes(word) || lower.includes(product));
  };
}

/** Returns the shape that a query has in brackets, as code prints it, and the rest of the query. */
function shapeIn(query) {
  const found = /(?:torch\.size\()?\[([^\]]*)(\]\)?)?|(?:shape=)?\((.*?)(\)(?=\s|$)|$)/i.exec(query);
  if (!found) return [null, query];
  const text = (found[1] ?? found[3]).toLowerCase().replace(/[\s'"]/g, "");
  return [{ text, isWhole: Boolean(found[2] || found[4]) }, query.replace(found[0], " ")];
}

/** Returns whether each dim is typed as its size, its formula or a wildcard, as far as is typed. */
function hasShape(dims, { text, isWhole }) {
  if (!dims) return false;
  let rest = text;
  for (const dim of dims) {
    const formula = dim.text.toLowerCase().replace(/\s/g, "");
    const wildcards = dim.isFixed ? ["?"] : ["?", "-1", "none"];
    const spellings = [formula, `${dim.size ?? "?"}`, ...wildcards];
    if (!isWhole && spellings.some((spelling) => spelling.startsWith(rest))) return true;
    const typedAs = spellings.find((spelling) => `${rest},`.startsWith(`${spelling},`));
    if (typedAs === undefined) return false;
    rest = rest.slice(typedAs.length + 1);
  }
  return !rest;
}

/** Returns a node's name and operator, and its modules both as code and as the tree spell them. */
function searchTextOf(node) {
  const path = [...modulesOf[node], labelOf({ node })];
  return `${keyOf(node)} ${operatorOf(node)} ${path.join(".")} ${path.join("/")}`;
}

const dotted = (text) => `.${text.toLowerCase().split(/[\s./]+/).filter(Boolean).join(".")}.`;
const pathOf = (part) => trailTo(part).slice(1).filter((step) => !step.ends).map(labelOf);
const groupsIn = (part) => (part.children ? [part, ...part.children.flatMap(groupsIn)] : []);

/** Returns the groups of the tree that a query names in full: `layers.1`, but not `layers.10`. */
function modulesMatching(query) {
  const wanted = dotted(query);
  const isNamed = (group) => !group.ends && dotted(pathOf(group).join(".")).endsWith(wanted);
  return wanted === ".." ? [] : groupsIn(outline).filter(isNamed);
}

/** Returns the nodes that match, with exact names, operators and modules first and constants last. */
function nodesMatching(query) {
  if (!query) return [];
  const [hasAll, lower, module] = [matcherOf(query), query.toLowerCase(), dotted(query)];
  const rankOf = (node) => {
    if (keyOf(node) === query) return 0;
    if (operatorOf(node).toLowerCase() === lower) return 1;
    if (isConstant(node)) return 4;
    return dotted(modulesOf[node].join(".")).includes(module) ? 2 : 3;
  };
  const found = [...nodes.reads.keys()].filter((node) => hasAll(searchTextOf(node)));
  const ranks = new Map(found.map((node) => [node, rankOf(node)]));
  return found.sort((a, b) => ranks.get(a) - ranks.get(b));
}

function nodeItem(node) {
  const path = isOperator(node) ? modulesOf[node] : [];
  const place = path.some((name) => !keyOf(node).includes(name)) && ` in ${path.join(".")}`;
  return [nodeLink(node), faint(` ${operatorOf(node)}`, place)];
}

const moduleItem = (group) => [
  link(pathOf(group).join("/"), () => revealPart(group)),
  faint(` ${sizeOf(group)}`),
];

function showFound(element, noun, found, itemOf, count = NODES_AT_A_TIME) {
  const showMore = () => {
    showFound(element, noun, found, itemOf, count + 10 * NODES_AT_A_TIME);
    find(`li:nth-child(${count + 1}) button`, element).focus();
  };
  const rest = found.length - count;
  element.hidden = !found.length;
  fill(
    element,
    html("h3", {}, counted(found.length, noun)),
    html("ul", {}, found.slice(0, count).map((each) => html("li", {}, itemOf(each)))),
    rest > 0 && link(`${grouped(rest)} more`, showMore),
  );
}

function search() {
  const query = find("#search").value.trim();
  [foundModules, foundNodes] = [modulesMatching(query), nodesMatching(query)];
  showFound(find("#found-modules"), "module", foundModules, moduleItem);
  showFound(find("#found-nodes"), "node", foundNodes, nodeItem);
  searchTensors(0);
}

/** Opens the node that has this very name or operator, or else the first thing that was found. */
function openFirst(query) {
  const node = foundNodes[0] ?? producerOf(matches[0]);
  const isExact =
    node !== undefined &&
    (keyOf(node) === query || operatorOf(node).toLowerCase() === query.toLowerCase());
  const part = (!isExact && foundModules[0]) || partOf[node];
  if (query && part) revealPart(part);
}

function openSearch(event) {
  const field = find("#search");
  const isShortcut = event.key === "/" && !event.metaKey && event.ctrlKey === event.altKey;
  if (!isShortcut || event.target === field) return;
  event.preventDefault();
  find("#tensors").scrollIntoView();
  field.focus();
  field.select();
}

function startSearch() {
  const field = find("#search");
  field.addEventListener("input", () => {
    search();
    remember(field);
  });
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter") openFirst(field.value.trim());
  });
  addEventListener("keydown", openSearch);
}

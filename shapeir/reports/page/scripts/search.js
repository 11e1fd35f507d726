// The search, which finds nodes and tensors.

const NODES_AT_A_TIME = 10;
let foundNodes = [];

/** Returns a test of whether a text has every word of the query. `2x3` also matches `2×3`. */
function matcherOf(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const spellings = words.map((word) => [word, word.replace(/(?<=\d)x(?=\d)/g, "×")]);
  return (text) => {
    const lower = text.toLowerCase();
    return spellings.every(([word, product]) => lower.includes(word) || lower.includes(product));
  };
}

/** Returns the nodes that match by name or operator, with exact matches first and constants last. */
function nodesMatching(query) {
  if (!query) return [];
  const [hasAll, lower] = [matcherOf(query), query.toLowerCase()];
  const rankOf = (node) => {
    if (keyOf(node) === query) return 0;
    return operatorOf(node).toLowerCase() === lower ? 1 : isConstant(node) ? 3 : 2;
  };
  const found = [...nodes.reads.keys()].filter((n) => hasAll(`${keyOf(n)} ${operatorOf(n)}`));
  return [0, 1, 2, 3].flatMap((rank) => found.filter((node) => rankOf(node) === rank));
}

function showNodes(count) {
  const item = (node) => html("li", {}, nodeLink(node), faint(` ${operatorOf(node)}`));
  const showMore = () => {
    showNodes(count + 10 * NODES_AT_A_TIME);
    find(`#found-nodes li:nth-child(${count + 1}) button`).focus();
  };
  const rest = foundNodes.length - count;
  find("#found-nodes").hidden = !foundNodes.length;
  fill(
    find("#found-nodes"),
    html("h3", {}, counted(foundNodes.length, "node")),
    html("ul", {}, foundNodes.slice(0, count).map(item)),
    rest > 0 && link(`${grouped(rest)} more`, showMore),
  );
}

function search() {
  foundNodes = nodesMatching(find("#search").value.trim());
  showNodes(NODES_AT_A_TIME);
  searchTensors(0);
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
    const node = foundNodes[0] ?? (field.value.trim() ? producerOf(matches[0]) : undefined);
    if (event.key === "Enter" && node !== undefined) reveal(node);
  });
  addEventListener("keydown", openSearch);
}

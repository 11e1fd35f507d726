// The reader's state in the address, so that reload, Back and a link all work.
//
// Only what differs from a fresh page is written. What cannot be understood is left out.

/** Browsers limit how often a page may change its address, so a run of keys is written late. */
const ADDRESS_DELAY = 350;

/** Each has a `name`, a `read` that returns text, and a `write` that takes any text. */
const remembered = [];
let isRecording = false;
let lastState = "";
let lastAction = null;
let lateWrite = null;

function stateText() {
  const entries = remembered.map(({ name, read, fresh }) => [name, read(), fresh]);
  const changed = entries.filter(([, text, fresh]) => text !== fresh);
  const query = new URLSearchParams(changed.map(([name, text]) => [name, text]));
  return query.toString().replace(/%2[CF]|%3A/g, decodeURIComponent);
}

function writeAddress(method) {
  clearTimeout(lateWrite);
  lateWrite = null;
  history[method](null, "", `#${lastState}`);
}

/** Records the state. Changes in a row by the same `action`, such as typing, are one step back. */
function remember(action = null) {
  if (!isRecording) return;
  const [state, isSameStep] = [stateText(), action !== null && action === lastAction];
  if (state === lastState) return;
  if (lateWrite && !isSameStep) writeAddress("replaceState");
  [lastState, lastAction] = [state, action];
  if (isSameStep) lateWrite ??= setTimeout(writeAddress, ADDRESS_DELAY, "replaceState");
  else writeAddress("pushState");
}

function restore() {
  const query = new URLSearchParams(location.hash.slice(1));
  clearTimeout(lateWrite);
  isRecording = false;
  if (draft) retype(draft.dim, typed.get(draft.dim));
  for (const { name, read, write, fresh } of remembered) {
    const wanted = query.get(name) ?? fresh;
    if (wanted !== read() && write(wanted) === false) write(fresh);
  }
  [isRecording, lastState, lastAction, lateWrite] = [true, stateText(), null, null];
  return query;
}

function sizeState(dim) {
  const write = (text) => {
    if (text && (parsed(text) === null || !fits64Bits(parsed(text)))) return false;
    retype(dim, text);
  };
  return { name: `size.${dim.name}`, read: () => typed.get(dim), write };
}

/** A group's name may repeat, so it goes by its place: `0.3.1` is in the fourth part of the top. */
const placeOf = (part) =>
  part.parent ? `${placeOf(part.parent)}.${part.parent.children.indexOf(part)}` : "0";

const partAt = (place) =>
  /^0(\.\d+)*$/.test(place) &&
  place.split(".").slice(1).reduce((part, index) => part?.children?.[index], outline);

function selectionState() {
  const read = () => (chosen.children ? `group:${placeOf(chosen)}` : `node:${keyOf(chosen.node)}`);
  const write = (text) => {
    const part = text.startsWith("group:")
      ? partAt(text.slice("group:".length))
      : partOf.find((part) => part && `node:${keyOf(part.node)}` === text);
    if (!part) return false;
    choose(part);
  };
  return { name: "show", read, write };
}

function openGroupsState() {
  const write = (text) => {
    expanded.clear();
    for (const part of text.split(",").map(partAt)) if (part?.children) expanded.add(part);
    choose(chosen, { expand: expanded.has(chosen) });
  };
  return { name: "open", read: () => [...expanded].map(placeOf).sort().join(), write };
}

function openFindingsState() {
  const cards = [...document.querySelectorAll(".finding")];
  for (const card of cards) card.addEventListener("toggle", () => remember());
  const read = () => cards.flatMap((card, index) => (card.open ? [index] : [])).join();
  const write = (text) => {
    const open = new Set(text.split(","));
    cards.forEach((card, index) => (card.open = open.has(`${index}`)));
  };
  return { name: "findings", read, write };
}

function searchState() {
  const field = find("#search");
  const write = (text) => {
    field.value = text.slice(0, field.maxLength);
    search();
  };
  return { name: "search", read: () => field.value, write };
}

function tablePageState() {
  const write = (text) => /^\d+$/.test(text) && showTensors((text - 1) * PAGE_ROWS);
  return { name: "page", read: () => `${firstRow / PAGE_ROWS + 1}`, write };
}

function startAddress() {
  if (location.protocol === "about:") return; // a notebook's frame has no address of its own
  const states = [
    ...data.dims.filter((dim) => !dim.pinned).map(sizeState),
    selectionState(),
    openGroupsState(),
    openFindingsState(),
    searchState(),
    tablePageState(),
  ];
  for (const state of states) remembered.push({ ...state, fresh: state.read() });
  const query = restore();
  // After a reload or Back, the browser scrolls to where the reader was.
  const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  const isInTable = query.has("search") || query.has("page");
  const section = query.has("show") ? "#model" : isInTable && "#tensors";
  if (isNewVisit && section) find(section).scrollIntoView();
  addEventListener("popstate", restore);
  watch((dim) => remember(dim));
}

// Making elements and spelling amounts. Text only ever enters the page as a text node.

const find = (selector, root = document) => root.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are opened, and `null` and `false` left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child === null || child === undefined || child === false) continue;
    const mayWrap = typeof child === "string" && element instanceof HTMLElement;
    element.append(mayWrap ? wrappable(child) : child);
  }
  return element;
}

/** Where a line may end inside a name, best first. Each is used if a part is still too long. */
const NAME_BREAKS = [
  [16, /(?<=[^/][/;*×]|\.(?=\p{L}))(?!\/)/u],
  [24, /(?<=[^_][_:])(?![_:])/],
  [24, /(?<=\p{Ll})(?=\p{Lu})/u],
  [32, /(.{32})/u],
];

function partsOf(word, [rule, ...finer] = NAME_BREAKS) {
  if (!rule || word.length <= rule[0]) return [word];
  return word.split(rule[1]).filter(Boolean).flatMap((part) => partsOf(part, finer));
}

/** Returns text that wraps between the parts of a long name, which a browser sees as one word. */
function wrappable(text) {
  const pieces = document.createDocumentFragment();
  for (const word of text.split(/(?<=\s)/)) {
    const [first, ...rest] = partsOf(word);
    pieces.append(first);
    for (const part of rest) pieces.append(document.createElement("wbr"), part);
  }
  pieces.normalize();
  return pieces;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const faint = (...children) => html("span", { class: "faint" }, children);
const link = (text, click, title) =>
  html("button", { type: "button", class: "link", click, title }, text);

function note(element, text) {
  element.hidden = !text;
  element.textContent = text ?? "";
}

/** Returns a bar that is `share` full. The policy forbids style attributes, but not this. */
function bar(share) {
  const element = html("span", { class: "bar" });
  element.style.setProperty("--share", `${100 * share}%`);
  return element;
}

const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const tail = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);
const head = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const greatest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b), least);

/** Returns an amount in the largest unit that it rounds to 1 of, or null if there is none. */
function scaled(amount, base, decimals, units) {
  const scale = 10n ** BigInt(decimals);
  for (const [index, name] of units.entries()) {
    const unit = base ** BigInt(index + 1);
    const [down, rest] = [(amount * scale) / unit, (amount * scale) % unit];
    const rounded = 2n * rest + (down % 2n) > unit ? down + 1n : down; // a tie goes to even
    if (rounded >= base * scale && name !== "EiB") continue;
    return `${grouped(rounded / scale)}.${`${rounded % scale}`.padStart(decimals, "0")} ${name}`;
  }
  return null;
}

// These two spell a BigInt as `in_bytes` and `in_units` in shapeir.reports.amounts do.

function inBytes(amount) {
  if (amount === null) return "?";
  if (amount < 1024n || amount >> 100n) return `${grouped(amount)} B`;
  const asFloat = BigInt(Number(amount));
  return scaled(asFloat, 1024n, 2, ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
}

function inUnits(amount) {
  if (amount === null) return "?";
  return (amount >= 1000n && scaled(amount, 1000n, 3, [..."kMGTPE"])) || `${amount}`;
}

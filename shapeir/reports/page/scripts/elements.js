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
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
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

function scaled(amount, base, units) {
  if (amount === null) return "?";
  let [number, power] = [Number(amount), 0];
  // The rounded number is compared, or 1023.999 KiB would be shown as 1024.00 KiB.
  for (; Number(number.toFixed(2)) >= base && power < units.length - 1; power++) number /= base;
  return `${power ? number.toFixed(2) : number} ${units[power]}`.trim();
}

const inBytes = (amount) => scaled(amount, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const inUnits = (amount) => scaled(amount, 1000, ["", "k", "M", "G", "T", "P", "E"]);

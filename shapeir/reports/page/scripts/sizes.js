// The inputs for dims, and what the contract says of the sizes in them.

const DIMS_IN_SIGHT = 8;
const LARGEST_SIZE = 2n ** 63n - 1n;
const isFollowing = (dim, entries = typed) => dim.follows && !entries.get(dim).trim();
const typed = new Map(data.dims.map((dim) => [dim, dim.follows ? "" : (dim.start ?? "")]));
const inputs = new Map();
const watchers = [];

/** The typed sizes, judged. Nodes numbered below `reached` run at them. */
let sizes = judged();

/** The last accepted sizes that were not on the way to others, as 51 is to 513, if any. */
let settled = sizes.isAccepted ? sizes : null;

/** Calls `show` now, and with the dim whenever a size changes. */
function watch(show) {
  watchers.push(show);
  show();
}

function parsed(text) {
  const digits = text.trim().replace(/[,_ ](?=\d{3}(\D|$))/g, "");
  return /^-?\d+$/.test(digits) ? BigInt(digits) : null;
}

function fits64Bits(size) {
  return BigInt.asIntN(64, size) === size;
}

/** Returns whether a size is among those that the model was checked for. */
function isChecked(dim, size) {
  const [low, high] = [BigInt(dim.low), BigInt(dim.high ?? LARGEST_SIZE)];
  return fits64Bits(size) && size >= low && size <= high && (size - low) % BigInt(dim.step) === 0n;
}

/** Returns why the contract cannot judge the size of a dim, if it cannot. */
function complaintAbout(dim, text, size, values) {
  const mayBeEmpty = dim.follows || dim.start === null;
  if (dim.pinned || (size === null && mayBeEmpty && !text.trim())) return null;
  if (size === null) return `${dim.label} needs a whole number.`;
  if (!fits64Bits(size)) return `${dim.label} does not fit in a signed 64-bit integer.`;
  if (dim.isTieGiven && size !== values[dim.follows[0]]) {
    return `${dim.label} was only checked as ${dim.follows[1]}.`;
  }
  if (isChecked(dim, size)) return null;
  const range = dim.high === null ? `${dim.low} or more` : `${dim.low}..${dim.high}`;
  const steps = dim.step === "1" ? "" : ` in steps of ${dim.step}`;
  return `${dim.label} was only checked for ${range}${steps}.`;
}

/** Returns a complaint about the first tensor with more elements than 64 bits can count. */
function overflowAt(values) {
  const overflows = data.types.map(
    ([, dims]) => !fits64Bits((dims ?? []).reduce((count, row) => count * (values[row] ?? 1n), 1n)),
  );
  const tensor = overflows.includes(true) ? tensors.types.findIndex((row) => overflows[row]) : -1;
  if (tensor < 0) return null;
  return `The number of elements of ${nameOf(tensor)} does not fit in a signed 64-bit integer.`;
}

/** Judges the text for each dim. `wrong` is a dim at fault, and `clause` a broken condition. */
function judged(entries = typed) {
  const given = new Map(data.dims.map((dim) => [dim.name, parsed(entries.get(dim))]));
  const followers = data.dims.filter((dim) => isFollowing(dim, entries));
  if (followers.length) {
    const leaders = evaluate(data.formulas, given);
    for (const dim of followers) given.set(dim.name, leaders[dim.follows[0]]);
  }
  const values = evaluate(data.formulas, given);
  const about = (dim) => complaintAbout(dim, entries.get(dim), given.get(dim.name), values);
  const wrong = [...data.dims.filter((dim) => !isFollowing(dim, entries)), ...followers].find(about);
  const clause = wrong ? undefined : data.clauses.find(({ holds }) => values[holds] === 0n);
  const complaint = wrong ? about(wrong) : clause ? null : overflowAt(values);
  const reached = complaint ? 0 : (clause?.from ?? Infinity);
  const isAccepted = !complaint && !clause;
  return { entries: new Map(entries), given, values, wrong, complaint, clause, reached, isAccepted };
}

/** Returns the first few sizes as text, such as `batch=1, sequence=128`. */
function spelled(given) {
  const known = data.dims.filter((dim) => given.get(dim.name) !== null);
  const first = known.slice(0, DIMS_IN_SIGHT).map((dim) => `${dim.label}=${given.get(dim.name)}`);
  return first.join(", ") + (known[DIMS_IN_SIGHT] ? ", …" : "");
}

/** Makes a change without moving what the reader has scrolled to. */
function keepingPlace(change) {
  // The browser would hold the focused field in place, but that is in a bar that never moves.
  const isScrolled = find("#sizes").getBoundingClientRect().top <= 0;
  const anchors = [];
  let element = isScrolled && document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  if (element?.matches?.("main")) {
    const isBelow = (section) => section.getBoundingClientRect().top > innerHeight / 2;
    element = [...element.children].find(isBelow);
  }
  for (; element; element = element.parentElement) {
    anchors.push([element, element.getBoundingClientRect().top]);
  }
  change();
  const [anchor, top] = anchors.find(([kept]) => kept.getClientRects().length) ?? [];
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** Sets the text that counts for a dim, and shows the result. */
function setSize(dim, text) {
  typed.set(dim, text);
  sizes = judged();
  keepingPlace(() => watchers.forEach((show) => show(dim)));
}

function dimField(dim) {
  const input = html("input", {
    value: typed.get(dim),
    inputmode: "numeric",
    autocomplete: "off",
    "aria-label": dim.label,
    disabled: dim.pinned ? "" : undefined,
    beforeinput: noticeNewEdit,
    input: (event) => editSize(dim, event),
    keydown: (event) => pressInSize(dim, event),
    blur: leaveSize,
  });
  inputs.set(dim, input);
  const title = dim.follows ? `While empty, it is ${dim.follows[1]}` : dim.label;
  return html("label", { title }, html("span", {}, head(dim.label, 40)), input);
}

/** Returns the fields past the first few, which are made when they are asked for. */
function moreFields(dims) {
  const more = link(`${grouped(dims.length)} more`, () => {
    const batch = dims.slice(0, 200);
    more.replaceWith(...batch.map(dimField), ...(dims[200] ? [moreFields(dims.slice(200))] : []));
    showStatus();
    inputs.get(batch.find((dim) => !dim.pinned))?.focus();
  });
  return more;
}

function statusOf({ complaint, clause, given, values }) {
  if (draft) return ["info", "typing", "Press Enter when the number is complete."];
  if (complaint) return ["warning", "not judged", complaint];
  if (data.fails) return ["error", "fails", "The model has an error, whatever is typed here."];
  if (clause) {
    return ["error", "refused", [nodeLink(clause.node), ` needs ${texts[clause.need]}.`]];
  }
  // The conditions leave out some limits on values, such as those on an index or an axis.
  if (data.dims.some((dim) => dim.start === null && given.get(dim.name) !== null)) {
    const advice = ["To test a value fully, give it to ", html("code", {}, "check --value"), "."];
    return ["good", "not refused", advice];
  }
  const isSure = !data.partial && data.clauses.every(({ holds }) => values[holds] !== null);
  if (isSure) return ["good", "accepted", "These sizes meet the contract."];
  return ["good", "not refused", "These sizes meet every condition that could be decided."];
}

function showStatus(remark) {
  const [kind, word, detail] = statusOf(sizes);
  const badge = html("strong", { class: `badge ${kind}` }, word);
  fill(find("#status"), badge, " ", detail, remark && faint(` ${remark}`));
  for (const [dim, input] of inputs) {
    input.placeholder = dim.follows ? `= ${sizes.given.get(dim.name) ?? "?"}` : "any";
    input.style.setProperty("--letters", (input.value || input.placeholder).length);
    input.setAttribute("aria-invalid", !draft && dim === sizes.wrong);
  }
}

function startSizes() {
  if (!data.dims.length) return;
  const rest = data.dims.slice(DIMS_IN_SIGHT);
  const fields = data.dims.slice(0, DIMS_IN_SIGHT).map(dimField);
  fill(find("#dims"), fields, rest.length > 0 && moreFields(rest));
  find("#sizes").hidden = false;
  watch(() => showStatus());
  startTyping();
}

// The inputs for dims, and what the contract says of the sizes in them.

const DIMS_IN_SIGHT = 8;
const LONGEST_SIZE = 19;
const typed = new Map(data.dims.map((dim) => [dim, dim.follows ? "" : (dim.start ?? "")]));
const inputs = new Map();
const watchers = [];

/** The typed sizes, judged. Nodes numbered below `reached` run at them. */
let sizes = judged();

/** Calls `show` now and whenever the sizes change. */
function watch(show) {
  watchers.push(show);
  show();
}

function parsed(text) {
  const digits = text.trim().replace(/[,_ ](?=\d{3}(\D|$))/g, "");
  return /^-?\d+$/.test(digits) && digits.length <= LONGEST_SIZE ? BigInt(digits) : null;
}

/** Returns why the contract cannot judge what is typed for a dim, if it cannot. */
function complaintAbout(dim, size) {
  const mayBeEmpty = dim.follows || dim.start === null;
  if (dim.pinned || (size === null && mayBeEmpty && !typed.get(dim).trim())) return null;
  if (size === null) return `${dim.label} needs a whole number of up to ${LONGEST_SIZE} digits.`;
  const [low, step] = [BigInt(dim.low), BigInt(dim.step)];
  const isWithin = size >= low && (dim.high === null || size <= BigInt(dim.high));
  if (isWithin && (size - low) % step === 0n) return null;
  const range = dim.high === null ? `${low} or more` : `${low}..${dim.high}`;
  return `${dim.label} was only checked for ${range}${step > 1n ? ` in steps of ${step}` : ""}.`;
}

function judged() {
  const given = new Map(data.dims.map((dim) => [dim.name, parsed(typed.get(dim))]));
  const followers = data.dims.filter((dim) => dim.follows && !typed.get(dim).trim());
  if (followers.length) {
    const leaders = evaluate(data.formulas, given);
    for (const dim of followers) given.set(dim.name, leaders[dim.follows[0]]);
  }
  const wrong = data.dims.find((dim) => complaintAbout(dim, given.get(dim.name)));
  const values = evaluate(data.formulas, given);
  const clause = wrong ? undefined : data.clauses.find((each) => values[each.holds] === 0n);
  const reached = wrong ? 0 : (clause?.from ?? Infinity);
  return { given, values, wrong, clause, reached, isAccepted: !wrong && !clause };
}

/** Returns the first few sizes as text, such as `batch=1, sequence=128`. */
function spelled(given) {
  const known = data.dims.filter((dim) => given.get(dim.name) !== null);
  const first = known.slice(0, DIMS_IN_SIGHT).map((dim) => `${dim.label}=${given.get(dim.name)}`);
  return first.join(", ") + (known[DIMS_IN_SIGHT] ? ", …" : "");
}

function retype(dim, text) {
  typed.set(dim, text);
  sizes = judged();
  for (const show of watchers) show();
}

function stepSize(dim, event) {
  const direction = { ArrowUp: 1n, ArrowDown: -1n }[event.key];
  const size = sizes.given.get(dim.name);
  if (!direction || size === null) return;
  event.preventDefault();
  event.target.value = size + direction * BigInt(dim.step);
  retype(dim, event.target.value);
}

function dimField(dim) {
  const input = html("input", {
    value: typed.get(dim),
    inputmode: "numeric",
    autocomplete: "off",
    "aria-label": dim.label,
    disabled: dim.pinned ? "" : undefined,
    input: () => retype(dim, input.value),
    keydown: (event) => stepSize(dim, event),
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

function statusOf({ wrong, clause, given, values }) {
  if (wrong) return ["warning", "not judged", complaintAbout(wrong, given.get(wrong.name))];
  if (data.fails) return ["error", "fails", "The model has an error, whatever is typed here."];
  if (clause) {
    return ["error", "refused", [nodeLink(clause.node), ` needs ${texts[clause.need]}.`]];
  }
  const isSure = !data.partial && data.clauses.every((each) => values[each.holds] !== null);
  if (isSure) return ["good", "accepted", "These sizes meet the contract."];
  return ["good", "not refused", "These sizes meet every condition that could be decided."];
}

function showStatus() {
  const [kind, word, detail] = statusOf(sizes);
  fill(find("#status"), html("strong", { class: `badge ${kind}` }, word), " ", detail);
  for (const [dim, input] of inputs) {
    input.placeholder = dim.follows ? `= ${sizes.given.get(dim.name) ?? "?"}` : "any";
    input.setAttribute("aria-invalid", dim === sizes.wrong);
  }
}

function startSizes() {
  if (!data.dims.length) return;
  const rest = data.dims.slice(DIMS_IN_SIGHT);
  const fields = data.dims.slice(0, DIMS_IN_SIGHT).map(dimField);
  fill(find("#dims"), fields, rest.length > 0 && moreFields(rest));
  find("#sizes").hidden = false;
  watch(showStatus);
}

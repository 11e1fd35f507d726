// The chart of live memory, and the heaviest nodes.

const CHART = { height: 200, left: 76, top: 22, bottom: 6 };
const HEAVIEST = 10;
const MOST_IFS_NAMED = 3;
const { memory } = data;

/** The live bytes at each moment, at the typed sizes or else at the `settled` ones. */
let levels = null;
let cursor = null;

/** Returns, for each moment, whether its node runs. Both branches of an undecided If may. */
function runningAt(values) {
  const runs = memory.nodes.map(() => true);
  for (const fork of memory.forks) {
    const taken = branchTaken(fork, values);
    if (taken !== null) runs.fill(false, ...fork.branches[1 - taken]);
  }
  return runs;
}

const sumOf = (amounts) => (amounts.includes(null) ? null : amounts.reduce((a, b) => a + b, 0n));

/** Returns the work of each node. Of the branches of an undecided If, the costlier one counts. */
function workAt(values, runs) {
  const work = memory.macs.map((row, at) => (runs[at] ? values[row] : 0n));
  for (const { branches } of memory.forks) {
    const [first, second] = branches.map((branch) => sumOf(work.slice(...branch)));
    if (first !== null && second !== null) work.fill(0n, ...branches[Number(first > second)]);
  }
  return work;
}

/** Adds up what is taken and freed. A tensor of unknown size counts for nothing. */
function levelsAt(values, runs) {
  const levelsOf = (amountOf) => {
    const add = (total, change) => total + amountOf(change) * BigInt(change[2]);
    const steps = memory.changes.map((changes) => changes.reduce(add, 0n));
    let level = 0n;
    const all = memory.moments.map((moment) => (level += steps[moment]));
    return all.map((amount, at) => (runs[at] === false ? 0n : amount));
  };
  const [plain, padded] = [0, 1].map((column) => levelsOf((change) => values[change[column]] ?? 0n));
  const unsized = levelsOf((change) => BigInt(values[change[1]] === null));
  const peak = padded.reduce((best, level, at) => (level > padded[best] ? at : best), 0);
  return { plain, padded, peak, runs, isWhole: !unsized.some(Boolean) };
}

const chartWidth = () => Math.max(find("#chart").clientWidth, 2 * CHART.left);
const xOf = (moment) =>
  CHART.left + ((chartWidth() - CHART.left) * moment) / Math.max(levels.padded.length, 1);

/** The chart has at most one step for each pixel. A step shows the most of its moments. */
const stepCount = () => Math.min(levels.padded.length, chartWidth() - CHART.left);
const momentsIn = (step, steps) =>
  [step, step + 1].map((at) => Math.floor((at * levels.padded.length) / steps));

function areaOf(series, yOf, width) {
  const steps = stepCount();
  let path = `M${CHART.left} ${yOf(0)}`;
  for (let step = 0; step < steps; step++) {
    const [from, to] = momentsIn(step, steps);
    const x = CHART.left + (width * (step + 1)) / steps;
    path += `V${yOf(series.slice(from, to).reduce(larger)).toFixed(1)}H${x.toFixed(1)}`;
  }
  return `${path}V${yOf(0)}z`;
}

function drawChart() {
  const { plain, padded, peak } = levels;
  const [width, floor] = [chartWidth(), CHART.height - CHART.bottom];
  const top = padded[peak] ?? 0n;
  const most = Number(top) || 1;
  const yOf = (bytes) => floor - ((floor - CHART.top) * Number(bytes)) / most;
  const unit = 2 ** Math.max(0, Math.ceil(Math.log2(most / 4)));
  const ticks = [0, 1, 2, 3, 4].map((each) => each * unit).filter((tick) => tick <= most);
  const round = (tick) => inBytes(BigInt(tick)).replace(".00", "");
  const grid = ticks.map((tick) => [
    svg("path", { class: "grid", d: `M${CHART.left} ${yOf(tick)}H${width}` }),
    svg("text", { class: "tick", x: CHART.left - 8, y: yOf(tick) }, round(tick)),
  ]);
  const x = xOf(peak + 0.5);
  const side = x > width / 2 ? { x: x - 8, "text-anchor": "end" } : { x: x + 8 };
  const picture = svg(
    "svg",
    { width, height: CHART.height, "aria-hidden": true },
    grid,
    svg("path", { class: "padding", d: areaOf(padded, yOf, width - CHART.left) }),
    svg("path", { class: "live", d: areaOf(plain, yOf, width - CHART.left) }),
    svg("path", { class: "cursor" }),
    svg("circle", { class: "peak", cx: x, cy: yOf(top), r: 3.5 }),
    svg("text", { class: "peak", y: CHART.top - 10, ...side }, `peak ${inBytes(top)}`),
  );
  fill(find("#chart"), picture);
  showCursor(cursor ?? peak);
}

function showCursor(moment) {
  const [node, chart] = [memory.nodes[moment], find("#chart")];
  if (node === undefined) return;
  const [bytes, padding] = [levels.padded[moment], levels.padded[moment] - levels.plain[moment]];
  find(".cursor", chart).setAttribute("d", `M${xOf(moment + 0.5)} ${CHART.top}V${CHART.height}`);
  const amount = `${inBytes(bytes)}${padding ? `, of which ${inBytes(padding)} is padding,` : ""}`;
  const skipped = [nodeLink(node), " is in a branch that does not run at these sizes"];
  fill(find("#reading"), levels.runs[moment] ? [`${amount} is alive at `, nodeLink(node)] : skipped);
  chart.setAttribute("aria-valuemax", memory.nodes.length - 1);
  chart.setAttribute("aria-valuenow", moment);
  chart.setAttribute("aria-valuetext", find("#reading").textContent);
}

function moveCursor(moment) {
  cursor = Math.min(Math.max(moment, 0), memory.nodes.length - 1);
  showCursor(cursor);
}

function showTotals(values) {
  const { plain, padded, peak, isWhole } = levels;
  const [most, padding] = [padded[peak] ?? 0n, (padded[peak] ?? 0n) - (plain[peak] ?? 0n)];
  const paddings = [
    ["padding at the peak", padding, inBytes(padding), "padding"],
    ["padding in all tensors", values[data.allPadding], inBytes(values[data.allPadding] ?? null)],
  ];
  const atLeast = (total, text, isComplete = true) =>
    text === "?" || (isComplete && !memory.tooSmall.includes(total)) ? text : `at least ${text}`;
  const [parameters, work] = [BigInt(memory.allParameters), sumOf(levels.work)];
  const totals = [
    ["peak activations", most, atLeast("peak_activation_bytes", inBytes(most), isWhole), "live"],
    ...(data.allPadding === null ? [] : paddings),
    ["parameters", parameters, atLeast("parameter_bytes", inBytes(parameters))],
    ["multiply-accumulates", work, atLeast("macs", inUnits(work))],
  ];
  const entry = ([name, exact, text, key]) =>
    html(
      "div",
      {},
      html("dt", { class: key && `key ${key}` }, name),
      html("dd", { title: exact === null ? "not known" : grouped(exact) }, text),
    );
  fill(find("#totals"), totals.map(entry));
}

function showRanking(table, weigh, spell) {
  const best = [];
  memory.nodes.forEach((node, at) => {
    const weight = levels.runs[at] ? weigh(at) : 0n;
    if (weight <= (best[HEAVIEST - 1]?.weight ?? 0n)) return;
    best.splice(best.findLastIndex((each) => each.weight >= weight) + 1, 0, { node, weight });
    best.length = Math.min(best.length, HEAVIEST);
  });
  const row = ({ node, weight }) =>
    html(
      "tr",
      {},
      html("td", { title: keyOf(node) }, link(tail(keyOf(node), 44), () => reveal(node))),
      html("td", {}, bar(Number(weight) / Number(best[0].weight))),
      html("td", {}, spell(weight)),
    );
  fill(table, best.length ? best.map(row) : html("tr", {}, html("td", {}, faint("none"))));
}

/** Says which branches the figures are for, and hides the remarks on what is now decided. */
function showBranches(values) {
  const moments = new Map(memory.forks.length ? memory.nodes.map((node, at) => [node, at]) : []);
  const reached = memory.forks.filter((fork) => levels.runs[moments.get(fork.node)]);
  const decided = reached.filter((fork) => branchTaken(fork, values) !== null);
  const open = new Set(reached.map((fork) => fork.node));
  decided.forEach((fork) => open.delete(fork.node));
  const isKnown = { peak_activation_bytes: levels.isWhole, macs: sumOf(levels.work) !== null };
  memory.caveats.forEach(({ ifs, openTotal }, index) => {
    const isDecided = ifs.length > 0 && !ifs.some((node) => open.has(node));
    find("#memory .remarks").children[index].hidden = isDecided || Boolean(isKnown[openTotal]);
  });
  const varying = decided.filter((fork) => data.formulas[fork.condition][0] !== "number");
  const sentence = (fork) => {
    const branch = branchTaken(fork, values) ? "else_branch" : "then_branch";
    return html("div", {}, nodeLink(fork.node), ` takes its ${branch} at these sizes.`);
  };
  const rest = varying.length - MOST_IFS_NAMED;
  const more = rest > 0 && `The figures follow the branch of ${counted(rest, "more If")}.`;
  fill(find("#branches"), varying.slice(-MOST_IFS_NAMED).map(sentence), more);
}

function clearMemory() {
  levels = null;
  const figures = "#totals, #chart, #reading, #branches, .ranking";
  for (const part of find("#memory").querySelectorAll(figures)) fill(part);
}

function showMemory() {
  const shown = sizes.isAccepted ? sizes : settled;
  const stale = shown
    ? `These figures are for the sizes from before the edit: ${spelled(shown.given)}.`
    : "Type sizes that the contract accepts to see figures.";
  note(find("#memory-note"), sizes.isAccepted ? null : stale);
  if (!shown) return clearMemory();
  const { values } = shown;
  const runs = runningAt(values);
  levels = { ...levelsAt(values, runs), work: workAt(values, runs) };
  showBranches(values);
  showTotals(values);
  drawChart();
  const outputs = (at) => values[memory.outputs[at]] ?? 0n;
  showRanking(find("#most-work"), (at) => levels.work[at] ?? 0n, inUnits);
  showRanking(find("#most-bytes"), (at) => outputs(at) + BigInt(memory.parameters[at]), inBytes);
}

function walkChart(event) {
  if (levels) walkAlong(event, memory.nodes, cursor ?? levels.peak, moveCursor);
}

/** Handles a key in a chart whose cursor is `at` one of the `charted` nodes. */
function walkAlong(event, charted, at, moveTo) {
  const leap = Math.ceil(charted.length / 20);
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap };
  const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
  if (event.key === "Enter" && at in charted) reveal(charted[at]);
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  moveTo(at + step);
}

/** Moves the cursor to the node that is drawn under the pointer. Returns whether there is one. */
function stepUnder({ clientX, target }) {
  const x = Math.floor(clientX) - find("#chart").getBoundingClientRect().left - CHART.left;
  const isOnPeak = target.matches(".peak");
  if (!levels || !memory.nodes.length || (x < 0 && !isOnPeak)) return false;
  const steps = stepCount();
  const step = Math.min(Math.floor((x * steps) / (chartWidth() - CHART.left)), steps - 1);
  const [from, to] = momentsIn(step, steps);
  const held = levels.padded.slice(from, to);
  moveCursor(isOnPeak ? levels.peak : from + held.indexOf(held.reduce(larger)));
  return true;
}

function startMemory() {
  const chart = find("#chart");
  if (!chart) return;
  chart.addEventListener("pointermove", stepUnder);
  // A tap comes with no move before it.
  chart.addEventListener("click", (event) => stepUnder(event) && reveal(memory.nodes[cursor]));
  chart.addEventListener("keydown", walkChart);
  addEventListener("resize", () => levels && drawChart());
  watch(showMemory);
}

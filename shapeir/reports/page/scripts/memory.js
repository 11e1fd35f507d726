// The chart of live memory, and the heaviest nodes.

const CHART = { height: 200, left: 76, top: 22, bottom: 6 };
const HEAVIEST = 10;
const { memory } = data;

/** The live bytes at each moment, at the last sizes that the contract accepted. */
let levels = null;
let cursor = null;

/** Adds up what is taken and freed. A tensor of unknown size counts for nothing. */
function levelsAt(values) {
  let isWhole = true;
  const sum = (changes, column) =>
    changes.reduce((total, change) => {
      isWhole &&= values[change[column]] !== null;
      return total + (values[change[column]] ?? 0n) * BigInt(change[2]);
    }, 0n);
  const [plain, padded] = [0, 1].map((column) => {
    const steps = memory.changes.map((changes) => sum(changes, column));
    let level = 0n;
    return memory.moments.map((moment) => (level += steps[moment]));
  });
  const peak = padded.reduce((best, level, at) => (level > padded[best] ? at : best), 0);
  return { plain, padded, peak, isWhole };
}

const chartWidth = () => Math.max(find("#chart").clientWidth, 2 * CHART.left);
const xOf = (moment) =>
  CHART.left + ((chartWidth() - CHART.left) * moment) / Math.max(levels.padded.length, 1);

/** Returns a stepped area with at most one step for each pixel, which keeps that pixel's most. */
function areaOf(series, yOf, width) {
  const steps = Math.min(series.length, Math.floor(width));
  let path = `M${CHART.left} ${yOf(0)}`;
  for (let step = 0; step < steps; step++) {
    const [from, to] = [step, step + 1].map((at) => Math.floor((at * series.length) / steps));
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
  const round = (tick) => inBytes(tick).replace(".00", "");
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
  fill(find("#reading"), `${amount} is alive at `, nodeLink(node));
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
    ["padding in all tensors", values[data.allPadding], inBytes(values[data.allPadding])],
  ];
  const totals = [
    ["peak activations", most, `${isWhole ? "" : "at least "}${inBytes(most)}`, "live"],
    ...(data.allPadding === null ? [] : paddings),
    ["parameters", memory.allParameters, inBytes(memory.allParameters)],
    ["multiply-accumulates", values[memory.allMacs], inUnits(values[memory.allMacs])],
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
    const weight = weigh(at);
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

function showMemory() {
  const { given, values, isAccepted } = sizes;
  const stale = levels
    ? `These figures are for the last sizes that the contract accepted: ${spelled(levels.given)}.`
    : "Type sizes that the contract accepts to see figures.";
  note(find("#memory-note"), isAccepted ? null : stale);
  if (!isAccepted) return;
  levels = { ...levelsAt(values), given };
  showTotals(values);
  drawChart();
  const outputs = (at) => values[memory.outputs[at]] ?? 0n;
  showRanking(find("#most-work"), (at) => values[memory.macs[at]] ?? 0n, inUnits);
  showRanking(find("#most-bytes"), (at) => outputs(at) + BigInt(memory.parameters[at]), inBytes);
}

function walkChart(event) {
  if (!levels) return;
  const [at, leap] = [cursor ?? levels.peak, Math.ceil(memory.nodes.length / 20)];
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap };
  const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
  if (event.key === "Enter" && at in memory.nodes) reveal(memory.nodes[at]);
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  moveCursor(at + step);
}

function startMemory() {
  const chart = find("#chart");
  if (!chart) return;
  chart.addEventListener("pointermove", (event) => {
    const x = event.clientX - chart.getBoundingClientRect().left - CHART.left;
    if (levels) moveCursor(Math.floor((x * memory.nodes.length) / (chartWidth() - CHART.left)));
  });
  chart.addEventListener("click", () => cursor in memory.nodes && reveal(memory.nodes[cursor]));
  chart.addEventListener("keydown", walkChart);
  addEventListener("resize", () => levels && drawChart());
  watch(showMemory);
}

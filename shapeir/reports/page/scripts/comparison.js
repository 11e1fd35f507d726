// The chart of the error against a reference, and the drawing of the node where it starts.
//
// A point is a tensor with a twin. Its error is null if it is not finite.

const ERRORS = { height: 250, left: 76, right: 8, top: 30, bottom: 10, apart: 24 };
const [MOST_ERROR_TICKS, MOST_DECADES, REACH_OF_JUMP] = [7, 12, 10];
const { comparison } = data;

/** The place of each point in the chart, and the point that the reader is at. */
let points = [];
let currentPoint = null;

function percent(error) {
  const rounded = Number((100 * error).toPrecision(2));
  if (error < 1e-7 || error >= 1e3) return `${rounded.toExponential()}%`;
  return `${error < 0.1 ? rounded : grouped(Math.round(100 * error))}%`;
}

/** Returns a log scale and its ticks. Equal tensors get a row below it, and NaN one above. */
function errorScale(errors) {
  const powers = errors.filter(Boolean).map(Math.log10);
  const high = powers.length ? Math.floor(greatest(powers, -Infinity)) + 1 : -4;
  const least = Math.floor(powers.reduce((a, b) => Math.min(a, b), high - 2));
  // A huge error must not push the others off the scale, nor a tiny one squeeze them.
  const low = Math.max(least, Math.min(high, 0) - MOST_DECADES);
  const [ceiling, floor] = [ERRORS.top, ERRORS.height - ERRORS.bottom];
  const top = ceiling + (errors.includes(null) ? ERRORS.apart : 0);
  const bottom = floor - (errors.includes(0) ? ERRORS.apart : 0);
  const heightOf = (power) => bottom - ((bottom - top) * Math.max(power - low, 0)) / (high - low);
  const yOf = (error) => (error === null ? ceiling : error ? heightOf(Math.log10(error)) : floor);
  const ticks = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low + 1) / MOST_ERROR_TICKS)) {
    ticks.push([heightOf(power), percent(10 ** power), "grid"]);
  }
  if (errors.includes(null)) ticks.push([ceiling, "not finite", "grid apart"]);
  if (errors.includes(0)) ticks.push([floor, "equal", "grid apart"]);
  return { yOf, ticks };
}

function jumpMark(width) {
  const { x, y } = points[comparison.jump];
  const side = x > width / 2 ? { x: x - 6, "text-anchor": "end" } : { x: x + 6 };
  return svg(
    "g",
    { class: `jump ${comparison.isFault ? "fault" : ""}` },
    svg("path", { d: `M${x} 4V${ERRORS.height}` }),
    svg("circle", { cx: x, cy: y, r: 4.5 }),
    svg("text", { y: 10, ...side }, "the error jumps here"),
  );
}

function drawErrors() {
  const [{ errors, jump }, chart] = [comparison, find("#errors")];
  const width = Math.max(chart.clientWidth, 2 * ERRORS.left);
  const { yOf, ticks } = errorScale(errors);
  const step = (width - ERRORS.left - ERRORS.right) / errors.length;
  points = errors.map((error, at) => ({ x: ERRORS.left + step * (at + 0.5), y: yOf(error) }));
  const grid = ticks.map(([y, text, kind]) => [
    svg("path", { class: kind, d: `M${ERRORS.left} ${y}H${width}` }),
    svg("text", { class: "tick", x: ERRORS.left - 8, y }, text),
  ]);
  const dots = new Set(points.map(({ x, y }) => `M${x.toFixed(0)} ${y.toFixed(0)}h0`));
  const size = Math.min(Math.max(step, 3), 7);
  const picture = svg(
    "svg",
    { width, height: ERRORS.height, "aria-hidden": true },
    grid,
    svg("path", { class: "dots", "stroke-width": size, d: [...dots].join("") }),
    jump !== null && jumpMark(width),
    svg("circle", { class: "cursor", r: 7 }),
  );
  fill(chart, picture);
  showPoint(currentPoint ?? jump ?? errors.length - 1);
}

function showPoint(wanted) {
  const at = (currentPoint = Math.min(Math.max(wanted, 0), points.length - 1));
  const [chart, node, tensor] = [find("#errors"), comparison.nodes[at], comparison.tensors[at]];
  filled(find(".cursor", chart), { cx: points[at].x, cy: points[at].y }, []);
  const trips = comparison.trips[at] ? ` in trip ${comparison.trips[at].join(", ")}` : "";
  const [name, twin] = [nameOf(tensor), nameIn(comparison.twins, at)];
  fill(
    find("#error-reading"),
    [`${operatorOf(node)} `, nodeLink(node), ": "],
    outputsOf[node].length > 1 ? html("code", {}, name) : "its output",
    `${trips} ${texts[comparison.relations[at]]} the reference's`,
    twin !== name && [" ", html("code", {}, twin)],
  );
  chart.setAttribute("aria-valuemax", points.length - 1);
  chart.setAttribute("aria-valuenow", at);
  chart.setAttribute("aria-valuetext", find("#error-reading").textContent);
}

/** Returns the point nearest to a pointer. Among many, the jump would be too hard to hit. */
function pointUnder({ clientX, clientY }) {
  const { left, top } = find("#errors").getBoundingClientRect();
  const distances = points.map(({ x, y }) => Math.hypot(left + x - clientX, top + y - clientY));
  if (distances[comparison.jump] < REACH_OF_JUMP) return comparison.jump;
  return distances.reduce((best, each, at) => (each < distances[best] ? at : best), 0);
}

const walkErrors = (event) => walkAlong(event, comparison.nodes, currentPoint, showPoint);

/** Returns the error of each tensor. In a loop, it is that of the trip nearest to a point. */
function errorsNear(point) {
  const distance = (at) => Math.abs(at - point);
  const order = [...comparison.tensors.keys()].sort((a, b) => distance(b) - distance(a));
  return new Map(order.map((at) => [comparison.tensors[at], comparison.errors[at]]));
}

function drawStart(canvas) {
  const { suspects, jump, isFault } = comparison;
  const jumping = comparison.nodes[jump] ?? suspects[0];
  // The likeliest cause may follow the jump, if the reference has both in one node.
  const focus = isFault ? Math.max(jumping, suspects[0]) : jumping;
  const causes = jump === null ? [] : suspects.filter((node) => node < focus);
  const role = jump === null ? "grows most at" : focus === jumping ? "jumps at" : "error";
  const likely = comparison.isWeight ? [suspects[0]] : [...causes, focus];
  const blamed = isFault && causes.length ? likely : [];
  const shown = { related: causes, culprits: blamed.map((node) => ({ node, operand: null })) };
  const around = excerpt(focus, { ...shown, role, kind: isFault ? "error" : "info", depth: 2 });
  const errors = errorsNear(jump ?? comparison.nodes.indexOf(focus));
  for (const wire of around.wires.filter(({ tensor }) => errors.has(tensor))) {
    const error = errors.get(wire.tensor);
    wire.aside = error === null ? "error not finite" : error ? `error ${percent(error)}` : "equal";
  }
  draw(canvas, around, { isSymbolic: true });
}

function startComparison() {
  if (!comparison) return;
  const [chart, canvas] = [find("#errors"), find("#comparison .canvas")];
  chart.addEventListener("pointermove", (event) => showPoint(pointUnder(event)));
  chart.addEventListener("click", (event) => {
    showPoint(pointUnder(event));
    reveal(comparison.nodes[currentPoint]);
  });
  chart.addEventListener("keydown", walkErrors);
  addEventListener("resize", drawErrors);
  drawErrors();
  if (canvas) drawStart(canvas);
}

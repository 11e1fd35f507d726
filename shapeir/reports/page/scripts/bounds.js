// The sizes that data decides: the node that decides each, and its bounds.

const MOST_DATA_SIZES = 50;
const dataSizeAt = new Map(data.dataSizes.map((size) => [size.row, size]));

/** Returns the bounds at the typed sizes, such as `0..200`, or null if they are not numbers. */
function boundsNow({ low, ceiling }) {
  const isFixed = ceiling !== null && data.formulas[ceiling][0] === "number";
  const high = sizes.isAccepted || isFixed ? (sizes.values[ceiling] ?? null) : null;
  return high === null ? null : `${low}..${high}`;
}

function boundsFormula({ low, limit }) {
  return limit === null ? `${low} or more` : `${low}..${texts[limit]}`;
}

/** Returns a line for each size that data decides in the shape of a tensor. */
function dataSizeNotes(tensor) {
  if (!dataSizeAt.size) return [];
  const rows = new Set(data.types[tensors.types[tensor]][1]);
  for (const row of rows) operandsOf(data.formulas[row]).forEach((operand) => rows.add(operand));
  const found = [...rows].map((row) => dataSizeAt.get(row)).filter(Boolean);
  return found.slice(0, 3).map((size) => {
    const bounds = `${texts[size.name]} is ${boundsNow(size) ?? boundsFormula(size)}`;
    return html("div", { class: "faint" }, bounds, ", decided by ", nodeLink(size.node));
  });
}

function dataSizeRow(size) {
  const [bounds, now] = [boundsFormula(size), boundsNow(size)];
  const decider = [`${operatorOf(size.node)} decides it at `, nodeLink(size.node)];
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, texts[size.name]),
    html(
      "td",
      {},
      html("code", {}, bounds),
      now && now !== bounds && faint(` which is ${now} at these sizes`),
      html("div", { class: "faint" }, decider),
    ),
  );
}

function startDataSizes() {
  const [shown, rest] = [data.dataSizes.slice(0, MOST_DATA_SIZES), dataSizeAt.size - MOST_DATA_SIZES];
  if (!shown.length) return;
  find("#data-sizes").hidden = false;
  note(find("#data-sizes p"), rest > 0 ? `and ${grouped(rest)} more, which the tensors show` : null);
  watch(() => fill(find("#data-sizes table"), shown.map(dataSizeRow)));
}

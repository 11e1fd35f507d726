// The sizes that data decides: the node that decides each, and its bounds.

const [DATA_SIZES_IN_SIGHT, MOST_DATA_SIZES] = [8, 200];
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
  for (const row of rows) {
    if (!dataSizeAt.has(row)) operandsOf(data.formulas[row]).forEach((part) => rows.add(part));
  }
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

/** Returns some of the sizes, in order. Those of the outputs are the last to be left out. */
function someDataSizes(count) {
  const ranked = data.dataSizes.toSorted((a, b) => b.isInOutput - a.isInOutput);
  const kept = new Set(ranked.slice(0, count));
  return data.dataSizes.filter((size) => kept.has(size));
}

function startDataSizes() {
  if (!dataSizeAt.size) return;
  const inOutputs = data.dataSizes.filter((size) => size.isInOutput).length;
  let count = Math.min(Math.max(DATA_SIZES_IN_SIGHT, inOutputs), MOST_DATA_SIZES);
  const showMore = () => {
    count += MOST_DATA_SIZES;
    show();
  };
  const show = () => {
    const [rest, more] = [dataSizeAt.size - count, find("#data-sizes p")];
    fill(find("#data-sizes table"), someDataSizes(count).map(dataSizeRow));
    fill(more, link(`and ${grouped(rest)} more`, showMore));
    more.hidden = rest <= 0;
  };
  find("#data-sizes").hidden = false;
  watch(show);
}

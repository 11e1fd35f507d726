// The values of formulas, as BigInt. A condition is 1 or 0, and `null` is a value not known.

function floorDivide(a, b) {
  if (b === 0n) return 0n;
  return a / b - (a % b !== 0n && a < 0n !== b < 0n ? 1n : 0n);
}

const larger = (a, b) => (a > b ? a : b);
const whenKnown = (compute) => (values) => (values.includes(null) ? null : compute(...values));
const junction = (decisive) => (values) =>
  values.includes(decisive) ? decisive : values.includes(null) ? null : 1n - decisive;

// The first six mean what `COMPUTE` in shapeir.dims.expr says.
const FUNCTIONS = {
  floordiv: whenKnown(floorDivide),
  min: whenKnown((a, b) => (a < b ? a : b)),
  max: whenKnown(larger),
  broadcast: whenKnown((a, b) => (a === 1n ? b : b === 1n ? a : larger(a, b))),
  if_zero: ([test, a, b]) => (test === null ? null : test === 0n ? a : b),
  if_nonnegative: ([test, a, b]) => (test === null ? null : test >= 0n ? a : b),
  eq: whenKnown((a) => BigInt(a === 0n)),
  ne: whenKnown((a) => BigInt(a !== 0n)),
  ge: whenKnown((a) => BigInt(a >= 0n)),
  all: junction(0n),
  any: junction(1n),
};

function sumOfProducts(terms, values) {
  let sum = 0n;
  for (const term of terms) {
    const factors = term.map((row) => values[row]);
    if (factors.includes(0n)) continue;
    if (factors.includes(null)) return null;
    sum += factors.reduce((a, b) => a * b);
  }
  return sum;
}

/** Returns the value of every row, given a map from the names of dims to their sizes. */
function evaluate(formulas, given) {
  const values = [];
  for (const [kind, ...parts] of formulas) {
    if (kind === "number") values.push(BigInt(parts[0]));
    else if (kind === "given") values.push(given.get(parts[0]) ?? null);
    else if (kind === "open") values.push(null);
    else if (kind === "sum") values.push(sumOfProducts(parts, values));
    else values.push(FUNCTIONS[kind](parts.map((row) => values[row])));
  }
  return values;
}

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

function valueOf([kind, ...parts], values, given) {
  if (kind === "number") return BigInt(parts[0]);
  if (kind === "given") return given.get(parts[0]) ?? null;
  if (kind === "open") return null;
  if (kind === "sum") return sumOfProducts(parts, values);
  return FUNCTIONS[kind](parts.map((row) => values[row]));
}

/** Returns the value of every row, given a map from the names of dims to their sizes. */
function evaluate(formulas, given) {
  const values = [];
  for (const formula of formulas) values.push(valueOf(formula, values, given));
  return values;
}

const operandsOf = ([kind, ...parts]) => (kind === "number" || kind === "given" ? [] : parts.flat());

/** Returns, in order, the rows that depend on the named dims and that `goals` are made from. */
function rowsBetween(formulas, names, goals) {
  const needed = new Set(goals);
  for (const row of needed) operandsOf(formulas[row]).forEach((operand) => needed.add(operand));
  const found = new Set();
  formulas.forEach((formula, row) => {
    const isSource = formula[0] === "given" && names.includes(formula[1]);
    const depends = isSource || operandsOf(formula).some((operand) => found.has(operand));
    if (depends && needed.has(row)) found.add(row);
  });
  return found;
}

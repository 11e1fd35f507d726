// Finding the next size of a dim that works, while the other dims stay as they are.

const ROWS_TO_SCAN = 200000; // how many formulas may be evaluated to try sizes one by one
const [SHORTEST_SCAN, LONGEST_SCAN] = [128, 16384];
const [FAR_SIZE, MOST_LANDMARKS] = [1n << 40n, 64];
const WINDOW = 64; // how many sizes in a row are tried at each place further away

/** Returns a test of one size of `dim`. It ignores the conditions that `dim` cannot change. */
function trialOf(dim) {
  const followers = data.dims.filter((other) => other !== dim && isFollowing(other));
  const definitions = followers.map((follower) => follower.follows[0]);
  const leading = rowsBetween(data.formulas, [dim.name], definitions);
  const moved = followers.filter((follower) => leading.has(follower.follows[0]));
  const conditions = data.clauses.map((clause) => clause.holds);
  const rows = rowsBetween(data.formulas, [dim, ...moved].map(({ name }) => name), conditions);
  const affected = conditions.filter((row) => rows.has(row));
  const [given, values] = [new Map(sizes.given), [...sizes.values]];
  const update = (row) => (values[row] = valueOf(data.formulas[row], values, given));
  const works = (size) => {
    if (!isChecked(dim, size)) return false;
    given.set(dim.name, size);
    leading.forEach(update);
    for (const follower of moved) {
      const followed = values[follower.follows[0]];
      if (followed !== null && !isChecked(follower, followed)) return false;
      given.set(follower.name, followed);
    }
    rows.forEach(update);
    return affected.every((row) => values[row] !== 0n);
  };
  // Where each comparison changes its answer, if it is a straight line in this dim.
  const comparisons = [...rows].filter((row) => ["eq", "ge"].includes(data.formulas[row][0]));
  const differencesAt = (size) => {
    given.set(dim.name, size);
    leading.forEach(update);
    for (const { name, follows } of moved) given.set(name, values[follows[0]]);
    rows.forEach(update);
    return comparisons.map((row) => values[data.formulas[row][1]]);
  };
  const [near, far] = [FAR_SIZE, 2n * FAR_SIZE].map(differencesAt);
  const crossings = near.flatMap((first, at) =>
    first === null || far[at] === null || first === far[at]
      ? []
      : [FAR_SIZE - (first * FAR_SIZE) / (far[at] - first)],
  );
  const operands = [...rows].flatMap((row) => operandsOf(data.formulas[row]));
  const numbers = [...new Set(operands)].filter((row) => data.formulas[row][0] === "number");
  const constants = numbers.map((row) => larger(values[row], -values[row]));
  const landmarks = [...new Set([...crossings, ...constants])].slice(0, MOST_LANDMARKS);
  return { works, landmarks, cost: leading.size + rows.size + 1 };
}

/**
 * Returns the next size that works, upwards if `direction` is 1n and downwards if it is -1n.
 * Near sizes are all tried. Further away, it tries the sizes that the conditions point to and
 * distances that double, and then bisects. It returns null if it finds none.
 */
function nextSize(dim, direction) {
  const { works, landmarks, cost } = trialOf(dim);
  const [low, step] = [BigInt(dim.low), BigInt(dim.step)];
  const high = dim.high === null ? LARGEST_SIZE : BigInt(dim.high);
  const onGrid = (size) => low + floorDivide(size - low, step) * step;
  const from = sizes.given.get(dim.name) ?? 0n;
  const start =
    direction > 0n ? larger(onGrid(from) + step, low) : onGrid(from > high ? high : from - 1n);
  const sizeAt = (distance) => start + direction * step * distance;
  const firstWorking = (distance, count) => {
    for (const end = distance + BigInt(count); distance < end; distance++) {
      if (works(sizeAt(distance))) return distance;
    }
    return null;
  };
  const scanned = Math.min(Math.max(Math.floor(ROWS_TO_SCAN / cost), SHORTEST_SCAN), LONGEST_SCAN);
  let [failing, found] = [BigInt(scanned - 1), firstWorking(0n, scanned)];
  if (found !== null) return sizeAt(found);

  const distanceTo = (size) => ((size - start) * direction) / step;
  const end = distanceTo(direction > 0n ? high : low);
  const doubling = Array.from({ length: 63 }, (_, power) => 1n << BigInt(power));
  const places = [...landmarks.map(distanceTo), ...doubling, end]
    .filter((place) => place > failing && place <= end)
    .map((place) => place - BigInt(WINDOW / 2))
    .sort((a, b) => Number(a - b));
  for (const place of places) {
    if ((found = firstWorking(place, WINDOW)) === null) {
      failing = place;
      continue;
    }
    for (let working = place; working - failing > 1n; ) {
      const middle = (failing + working) / 2n;
      const nearer = firstWorking(middle, WINDOW);
      if (nearer === null) failing = middle;
      else [working, found] = [middle, nearer];
    }
    return sizeAt(found);
  }
  return null;
}

// A layered layout, from the top down. Boxes take the even rows. A wire leaves its box through a
// label in the next row, and goes on through one point in each row until its last reader.

const [GAP_ACROSS, GAP_DOWN, MARGIN, SWEEPS] = [16, 13, 12, 4];

/** Puts each box as late as its readers allow, so that a constant sits just above its use. */
function rankBoxes(boxes, wires) {
  const below = new Map(boxes.map((box) => [box, []]));
  for (const wire of wires) below.get(wire.from).push(...wire.to);
  for (const box of boxes) box.row = 0;
  for (const box of boxes) {
    for (const reader of below.get(box)) reader.row = Math.max(reader.row, box.row + 2);
  }
  for (const box of boxes.toReversed()) {
    const rows = below.get(box).map((reader) => reader.row);
    if (rows.length) box.row = Math.min(...rows) - 2;
  }
}

/** Returns the cells of each row, each linked to its neighbours above and below. */
function rowsOf(boxes, wires) {
  const rows = [];
  const add = (cell, row) => (rows[row] ??= []).push(Object.assign(cell, { up: [], down: [] }));
  const join = (above, below) => [above.down.push(below), below.up.push(above)];
  for (const box of boxes) add(box, box.row);
  for (const wire of wires) {
    const first = wire.from.row + 1;
    const last = greatest(wire.to.map((reader) => reader.row - 1), first);
    wire.cells = [];
    for (let row = first; row <= last; row++) {
      const cell = row === first ? wire.label : { width: 0, height: 0 };
      add(cell, row);
      join(wire.cells.at(-1) ?? wire.from, cell);
      wire.cells.push(cell);
    }
    for (const reader of wire.to) join(wire.cells[reader.row - 1 - first], reader);
  }
  return rows.filter(Boolean);
}

const meanX = (cells) => cells.reduce((sum, cell) => sum + cell.x, 0) / cells.length;

/** Moves cells as near as they can get to where they want to be, by pooling those that collide. */
function spread(row) {
  const pools = [];
  let edge = 0;
  for (const cell of row) {
    cell.offset = edge + cell.width / 2;
    edge += cell.width + GAP_ACROSS;
    const weight = cell.width ? 3 : 1; // a bare line gives way to a box
    let pool = { cells: [cell], weight, sum: weight * (cell.wish - cell.offset) };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const left = pools.pop();
      const cells = [...left.cells, ...pool.cells];
      pool = { cells, weight: left.weight + pool.weight, sum: left.sum + pool.sum };
    }
    pools.push(pool);
  }
  for (const { cells, sum, weight } of pools) {
    for (const cell of cells) cell.x = sum / weight + cell.offset;
  }
}

function sweep(rows, side) {
  for (const row of rows) {
    for (const cell of row) cell.wish = cell[side].length ? meanX(cell[side]) : (cell.x ?? 0);
    spread(row.sort((a, b) => a.wish - b.wish));
  }
}

/** Gives each cell its centre `x` and `y`. Every wire must lead to boxes later in the list. */
function layOut(boxes, wires) {
  rankBoxes(boxes, wires);
  const rows = rowsOf(boxes, wires);
  for (let turn = 0; turn < SWEEPS; turn++) {
    sweep(rows, "up");
    sweep(rows.toReversed(), "down");
  }
  const cells = rows.flat();
  const left = -greatest(cells.map((cell) => cell.width / 2 - cell.x), -Infinity) - MARGIN;
  let top = MARGIN;
  for (const row of rows) {
    const span = greatest(row.map((cell) => cell.height));
    for (const cell of row) Object.assign(cell, { x: cell.x - left, y: top + span / 2, span });
    top += span + GAP_DOWN;
  }
  const width = greatest(cells.map((cell) => cell.x + cell.width / 2)) + MARGIN;
  return { width, height: top - GAP_DOWN + MARGIN };
}

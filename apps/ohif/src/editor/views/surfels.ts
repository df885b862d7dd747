// A label's outer surface, as points with normals, which can be drawn quickly with no GPU.

import { type Vector, vector } from '../geometry.ts';

const CELL_MM = 1;
const MOST_CELLS = 4e6;
const PAD = 4;

export interface Packed {
  runs: Uint32Array;
  shape: Vector;
  spacing: Vector;
}

export interface Surfels {
  /** Seven numbers each: its place in millimetres along the grid's axes, its normal, and its structure. */
  points: Float32Array;
  /** How far apart they are. */
  cellMm: number;
}

/** Each stretch of one structure within a row. */
function* stretches({ runs, shape: [columns, rows] }: Packed) {
  let at = 0;
  for (const run of runs) {
    const end = at + (run >>> 3);
    while (run & 7 && at < end) {
      const [i, row] = [at % columns, Math.floor(at / columns)];
      const length = Math.min(end - at, columns - i);
      yield { first: [i, row % rows, Math.floor(row / rows)], length, value: run & 7 };
      at += length;
    }
    at = end;
  }
}

/** The label on a grid of cubes around it. */
function resampled(label: Packed) {
  const all = [...stretches(label)];
  const { spacing } = label;
  const low = vector(n => all.reduce((least, { first }) => Math.min(least, first[n]), label.shape[n]) - 0.5);
  const high = vector(
    n => all.reduce((most, { first, length }) => Math.max(most, first[n] + (n ? 1 : length)), low[n]) - 0.5,
  );
  const extent = vector(n => Math.max(high[n] - low[n], 0) * spacing[n]);
  const cellMm = Math.max(CELL_MM, Math.cbrt((extent[0] * extent[1] * extent[2]) / MOST_CELLS));
  const size = vector(n => Math.ceil(extent[n] / cellMm) + 2 * PAD + 1);
  const cellAt = (n: number, edge: number) => Math.ceil(((edge - 0.5 - low[n]) * spacing[n]) / cellMm - 0.5) + PAD;
  const cells = new Uint8Array(size[0] * size[1] * size[2]);
  for (const { first, length, value } of all) {
    for (let z = cellAt(2, first[2]); z < cellAt(2, first[2] + 1); z++) {
      for (let y = cellAt(1, first[1]); y < cellAt(1, first[1] + 1); y++) {
        const row = size[0] * (y + size[1] * z);
        cells.fill(value, row + cellAt(0, first[0]), row + cellAt(0, first[0] + length));
      }
    }
  }
  return { cells, size, cellMm, origin: vector(n => low[n] * spacing[n] + (0.5 - PAD) * cellMm) };
}

function blurred(cells: Uint8Array, strides: Vector) {
  let [field, next] = [new Float32Array(cells.length), new Float32Array(cells.length)];
  for (let at = 0; at < cells.length; at++) field[at] = cells[at] ? 1 : 0;
  for (const s of strides) {
    for (let at = 2 * s; at < cells.length - 2 * s; at++) {
      next[at] = (field[at - 2 * s] + field[at + 2 * s] + 2 * (field[at - s] + field[at + s] + field[at])) / 8;
    }
    [field, next] = [next, field];
  }
  return field;
}

export function surfelsOf(label: Packed): Surfels {
  const { cells, size, cellMm, origin } = resampled(label);
  const strides: Vector = [1, size[0], size[0] * size[1]];
  const [, row, layer] = strides;
  const field = blurred(cells, strides);
  const points: number[] = [];
  for (let at = 2 * layer; at < cells.length - 2 * layer; at++) {
    if (field[at] < 0.5) continue;
    const lowest = Math.min(
      field[at - 1],
      field[at + 1],
      field[at - row],
      field[at + row],
      field[at - layer],
      field[at + layer],
    );
    if (lowest >= 0.5) continue;
    const slope = vector(n => (field[at - strides[n]] - field[at + strides[n]]) / 2);
    const steepness = Math.hypot(...slope) || 1;
    const normal = vector(n => slope[n] / steepness);
    const beyond = Math.min((field[at] - 0.5) / steepness, 1);
    const inward = normal.reduce((sum, part, n) => sum - Math.round(part) * strides[n], at);
    const place = vector(n => origin[n] + ((Math.floor(at / strides[n]) % size[n]) + normal[n] * beyond) * cellMm);
    points.push(...place, ...normal, cells[at] || cells[inward] || points.at(-1) || 1);
  }
  return { points: Float32Array.from(points), cellMm };
}

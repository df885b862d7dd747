// The pixels of a slice that a tool covers. Pixel centres are at whole numbers.

import { clamp, type Pair } from './geometry.ts';

function* span(low: number, high: number, size: number) {
  for (let n = Math.max(Math.ceil(low), 0); n <= Math.min(high, size - 1); n++) yield n;
}

/** Pixels whose centre is within `radius` millimetres of the line from `a` to `b`. */
export function* brushed(
  a: Pair,
  b: Pair,
  radius: number,
  [width, height]: Pair,
  [columns, rows]: Pair,
): Generator<Pair> {
  const [dx, dy] = [(b[0] - a[0]) * width, (b[1] - a[1]) * height];
  const around = (axis: number, mm: number, size: number) =>
    span(Math.min(a[axis], b[axis]) - radius / mm, Math.max(a[axis], b[axis]) + radius / mm, size);
  for (const j of around(1, height, rows)) {
    for (const i of around(0, width, columns)) {
      const [x, y] = [(i - a[0]) * width, (j - a[1]) * height];
      const along = clamp((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0, 1);
      if (Math.hypot(x - along * dx, y - along * dy) <= radius) yield [i, j];
    }
  }
  // However small the brush, and however thick the slices, it paints the pixels that it passes over.
  const steps = Math.ceil(Math.max(Math.abs(b[0] - a[0]), Math.abs(b[1] - a[1]), 1));
  for (let step = 1; step <= steps; step++) {
    const [i, j] = [0, 1].map(axis => Math.floor(a[axis] + ((b[axis] - a[axis]) * step) / steps + 0.5));
    if (i >= 0 && i < columns && j >= 0 && j < rows) yield [i, j];
  }
}

/** Pixels whose centre is inside a closed outline. */
export function* enclosed(outline: Pair[], [columns, rows]: Pair): Generator<Pair> {
  const heights = outline.map(point => point[1]);
  const sides = outline.map((a, n) => [a, outline[(n + 1) % outline.length]]);
  for (const j of span(Math.min(...heights), Math.max(...heights), rows)) {
    const crossings = sides
      .filter(([a, b]) => a[1] <= j !== b[1] <= j)
      .map(([a, b]) => a[0] + ((j - a[1]) / (b[1] - a[1])) * (b[0] - a[0]))
      .sort((left, right) => left - right);
    for (let n = 0; n < crossings.length; n += 2) {
      for (const i of span(crossings[n], crossings[n + 1], columns)) yield [i, j];
    }
  }
}

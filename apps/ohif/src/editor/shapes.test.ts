import { expect, test } from 'vitest';
import type { Pair } from './geometry.ts';
import { brushed, enclosed } from './shapes.ts';

const SIZE: Pair = [20, 20];
const setOf = (pixels: Iterable<Pair>) => new Set([...pixels].map(String));

test('a brush is round in millimetres, whatever the pixels’ shape', () => {
  const pixels = setOf(brushed([9, 9], [9, 9], 2.6, [1, 2.5], SIZE));
  expect(pixels).toEqual(
    setOf([
      [9, 8],
      [7, 9],
      [8, 9],
      [9, 9],
      [10, 9],
      [11, 9],
      [9, 10],
    ]),
  );
});

test('a brush thinner than a slice leaves no gap in a quick stroke', () => {
  const pixels = setOf(brushed([2, 4.4], [6, 4.4], 0.5, [1, 2.5], SIZE));
  expect(pixels).toEqual(
    setOf([
      [3, 4],
      [4, 4],
      [5, 4],
      [6, 4],
    ]),
  );
});

test('no tool leaves the slice', () => {
  expect(setOf(brushed([-1, -1], [-1, -1], 1.5, [1, 1], SIZE))).toEqual(setOf([[0, 0]]));
  expect(
    setOf(
      enclosed(
        [
          [-9, -9],
          [99, -9],
          [99, 99],
          [-9, 99],
        ],
        SIZE,
      ),
    ).size,
  ).toBe(400);
});

test('a lasso takes the pixels whose centres it holds, and leaves a bay out', () => {
  const outline: Pair[] = [
    [0.5, 0.5],
    [3.5, 0.5],
    [3.5, 2.5],
    [2.5, 2.5],
    [2.5, 1.5],
    [1.5, 1.5],
    [1.5, 2.5],
    [0.5, 2.5],
  ];
  expect(setOf(enclosed(outline, SIZE))).toEqual(
    setOf([
      [1, 1],
      [2, 1],
      [3, 1],
      [1, 2],
      [3, 2],
    ]),
  );
  expect(setOf(enclosed([[4, 4]], SIZE)).size).toBe(0);
});

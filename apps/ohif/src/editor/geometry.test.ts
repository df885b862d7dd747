import { expect, test } from 'vitest';
import type { Plane } from '../common/schema';
import { Grid, type Vector } from './geometry.ts';
import { chord, slid, tilted } from './openings.ts';

const near = (values: number[]) => values.map(value => expect.closeTo(value, 6));
const upright = new Grid({
  shape: [9, 9, 9],
  affine: [
    [-1, 0, 0, 0],
    [0, -1, 0, 0],
    [0, 0, 2, 0],
  ],
});
const disc: Plane = { centre: [4, 4, 0], normal: [1, 0, 0], radius_mm: 5 };

test('an oblique, sheared grid knows its own slices', () => {
  const grid = new Grid({
    shape: [9, 9, 9],
    affine: [
      [0.6, 0.1, 0.4, 7],
      [-0.1, 0.6, 0.3, 8],
      [0.1, 0, 2.5, 9],
    ],
  });
  expect(grid.toWorld([0, 0, 0])).toEqual([-7, -8, 9]);
  expect(grid.toIndices(grid.toWorld([1, 2, 3]))).toEqual(near([1, 2, 3]));
  const plane = grid.plane(1, 4);
  expect([grid.isSlice(plane, 1, 4), grid.isSlice(plane, 1, 5), grid.isSlice(plane, 0, 4)]).toEqual([
    true,
    false,
    false,
  ]);
});

test('an opening meets a slice in a chord, or not at all', () => {
  expect(chord(disc, upright, 2, 2)?.toSorted((a, b) => a[1] - b[1])).toEqual([near([4, 1, 4]), near([4, 7, 4])]);
  expect(chord(disc, upright, 2, 3)).toBeNull();
  expect(chord(disc, upright, 0, 4)).toBeNull();
});

test('an opening slides along its normal, and turns with a drag', () => {
  expect(slid(disc, [0, 0, 0], [3, 9, 9]).centre).toEqual([7, 4, 0]);
  const pivot: Vector = [4, 4, 0];
  expect(tilted(disc, pivot, [4, 8, 0], [1, 7, 0]).normal).toEqual(near([Math.SQRT1_2, Math.SQRT1_2, 0]));
});

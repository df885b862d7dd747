import { describe, expect, test } from 'vitest';
import type { Vector } from './geometry.ts';
import { Label } from './label.ts';
import { inBase64, runsOf, voxelsOf } from './runs.ts';

const SHAPE: Vector = [5, 3, 3]; // no multiple of four voxels
const SIZE = 45;
const NOTHING = inBase64(runsOf(new Uint8Array(SIZE)));

const blank = () => new Label(SHAPE, { label: NOTHING, painted: NOTHING });
const reloaded = (label: Label) => new Label(SHAPE, label.toWork());

function stroke(label: Label, value: number, ...indices: number[]) {
  for (const index of indices) label.set(index, value);
  return label.commit() ?? expect.unreachable();
}

test('runs give back every pattern of up to nine voxels', () => {
  for (let size = 1; size <= 9; size++) {
    for (let bits = 0; bits < 2 ** size; bits++) {
      const voxels = Uint8Array.from({ length: size }, (_, n) => ((bits >> n) & 1) * 4);
      const runs = runsOf(voxels);
      expect(voxelsOf(runs, size)).toEqual(voxels);
      expect(runs.reduce((sum, run) => sum + (run >>> 3), 0)).toBe(size);
    }
  }
});

describe('a label', () => {
  test('counts a voxel as painted even if it was right already, but never a tool’s', () => {
    const label = blank();
    stroke(label, 0, 1);
    label.set(2, 4, 0);
    label.commit('click');
    expect([...reloaded(label).painted.slice(0, 3)]).toEqual([0, 1, 0]);
    expect([...reloaded(label).voxels.slice(0, 3)]).toEqual([0, 0, 4]);
  });

  test('undoes and redoes voxels, paint and marks together', () => {
    const label = blank();
    const before = label.toWork();
    label.set(44, 3);
    label.commit(null, label.marked({ planes: [{ centre: [0, 0, 0], normal: [0, 0, 1], radius_mm: 9 }] }));
    const after = label.toWork();
    expect(after).not.toEqual(before);
    expect([label.undo(), label.undo(), label.toWork()]).toEqual([true, false, before]);
    expect([label.redo(), label.redo(), label.toWork()]).toEqual([true, false, after]);
  });

  test('makes no step of a stroke that changes nothing, and forgets what was undone after one that does', () => {
    const label = blank();
    stroke(label, 1, 0);
    label.set(0, 1);
    expect(label.commit()).toBeNull();
    label.undo();
    stroke(label, 2, 0);
    expect(label.canRedo).toBe(false);
  });

  test('adds a late wall to its stroke, even where that erased, and spares later strokes', () => {
    const label = blank();
    stroke(label, 4, 0, 1);
    const start = label.toWork();
    const erasing = stroke(label, 0, 1);
    stroke(label, 1, 3);
    label.amend(
      erasing,
      [1, 2, 3].map(index => index * 8 + 2),
    );
    expect([...reloaded(label).voxels.slice(0, 4)]).toEqual([4, 2, 2, 1]);
    label.undo();
    label.undo();
    expect(label.toWork()).toEqual(start);
  });

  test('tells Refine how it was before the strokes since the last Refine, and stays as it is', () => {
    const label = blank();
    stroke(label, 1, 0);
    label.set(1, 2, 0);
    label.commit('refine');
    stroke(label, 3, 0, 2);
    stroke(label, 4, 2);
    expect([...voxelsOf(label.without(label.strokesSince('refine')), SIZE).slice(0, 3)]).toEqual([1, 2, 0]);
    expect([...label.voxels.slice(0, 3)]).toEqual([3, 2, 4]);
  });
});

// The label being edited: one byte per voxel, so structures cannot overlap. Axes run left,
// posterior, superior, and left is fastest.

import type { Marks, Restored, WorkMessage } from '../common/schema';
import type { Vector } from './geometry.ts';
import { inBase64, runsIn, runsOf, voxelsOf } from './runs.ts';

export interface Facts {
  marks: Marks;
  restored: Restored | null;
}

/** What Undo or Redo would put back. */
export interface Step {
  at: Uint32Array;
  values: Uint8Array;
  painted: Uint8Array;
  facts: Facts;
  /** Null for a person's own stroke. */
  tool: string | null;
}

export class Label {
  readonly shape: Vector;
  readonly voxels: Uint8Array;
  /** 1 where a person has painted or erased, whether or not that changed the voxel. */
  readonly painted: Uint8Array;
  facts: Facts;
  #undone: Step[] = [];
  #done: Step[] = [];
  #stroke = new Map<number, [value: number, painted: number]>();
  #runs: Uint32Array | null;
  #paintedRuns: Uint32Array | null;

  constructor(shape: Vector, { label, painted, marks = {}, restored = null }: WorkMessage) {
    const size = shape[0] * shape[1] * shape[2];
    this.shape = shape;
    this.#runs = runsIn(label);
    this.#paintedRuns = runsIn(painted);
    this.voxels = voxelsOf(this.#runs, size);
    this.painted = voxelsOf(this.#paintedRuns, size);
    this.facts = { marks, restored };
  }

  toRuns() {
    this.#runs ??= runsOf(this.voxels);
    return this.#runs;
  }

  toWork(): WorkMessage {
    this.#paintedRuns ??= runsOf(this.painted);
    return { label: inBase64(this.toRuns()), painted: inBase64(this.#paintedRuns), ...this.facts };
  }

  /** The runs as they were before some steps. */
  without(steps: Step[]) {
    if (!steps.length) return this.toRuns();
    // Taking the steps back for a moment spares a copy of every voxel.
    const copies = steps.map(({ at, values }) => ({ at, values: values.slice() }));
    for (const { at, values } of copies.toReversed()) exchange(this.voxels, at, values);
    const runs = runsOf(this.voxels);
    for (const { at, values } of copies) exchange(this.voxels, at, values);
    return runs;
  }

  /** The person's strokes since a tool was last used. */
  strokesSince(tool: string) {
    return this.#done.slice(this.#done.findLastIndex(step => step.tool === tool) + 1).filter(step => !step.tool);
  }

  indexOf([i, j, k]: Vector) {
    return i + this.shape[0] * (j + this.shape[1] * k);
  }

  /** Set a voxel, as part of the stroke that `commit` ends. */
  set(index: number, value: number, painted = 1) {
    if (this.voxels[index] === value && this.painted[index] === painted) return;
    if (!this.#stroke.has(index)) this.#stroke.set(index, [this.voxels[index], this.painted[index]]);
    if (this.painted[index] !== painted) this.#paintedRuns = null;
    this.#runs = null;
    this.voxels[index] = value;
    this.painted[index] = painted;
  }

  /** End the stroke, making it one undo step, a tool's if one is named. Null if it changed nothing. */
  commit(tool: string | null = null, facts = this.facts) {
    if (!this.#stroke.size && JSON.stringify(facts) === JSON.stringify(this.facts)) return null;
    const [values, painted] = [0, 1].map(n => Uint8Array.from(this.#stroke.values(), before => before[n]));
    const step = { at: Uint32Array.from(this.#stroke.keys()), values, painted, facts: this.facts, tool };
    this.#done.push(step);
    this.facts = facts;
    this.#stroke.clear();
    this.#undone = [];
    return step;
  }

  /** The facts, with other marks. */
  marked(marks: Marks): Facts {
    return { ...this.facts, marks: { ...this.facts.marks, ...marks } };
  }

  /** Make a tool's changes, each an index times 8 plus a value, part of an earlier step. What has been changed since stays. */
  amend(step: Step, changes: number[]) {
    if (!this.#done.includes(step)) return;
    const since = this.#done.slice(this.#done.indexOf(step) + 1);
    const taken = new Set([...since.flatMap(each => [...each.at]), ...this.#stroke.keys()]);
    const free = changes.filter(change => !taken.has(change >>> 3));
    const known = new Set(step.at);
    const added = free.map(change => change >>> 3).filter(index => !known.has(index));
    step.at = Uint32Array.from([...step.at, ...added]);
    step.values = Uint8Array.from([...step.values, ...added.map(index => this.voxels[index])]);
    step.painted = Uint8Array.from([...step.painted, ...added.map(index => this.painted[index])]);
    for (const change of free) this.voxels[change >>> 3] = change & 7;
    this.#runs = null;
  }

  /** Become another label, in one undo step. Null if that changed nothing. */
  assign(other: Label, tool: string | null = null) {
    for (let index = 0; index < this.voxels.length; index++) this.set(index, other.voxels[index], other.painted[index]);
    return this.commit(tool, other.facts);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Undo and redo return whether there was a step. */
  undo() {
    return this.#swap(this.#done, this.#undone);
  }

  redo() {
    return this.#swap(this.#undone, this.#done);
  }

  #swap(from: Step[], to: Step[]) {
    const step = this.#stroke.size ? undefined : from.pop();
    if (!step) return false;
    exchange(this.voxels, step.at, step.values);
    exchange(this.painted, step.at, step.painted);
    [this.facts, step.facts] = [step.facts, this.facts];
    this.#runs = this.#paintedRuns = null;
    to.push(step);
    return true;
  }
}

function exchange(voxels: Uint8Array, at: Uint32Array, values: Uint8Array) {
  at.forEach((index, n) => {
    [voxels[index], values[n]] = [values[n], voxels[index]];
  });
}

// The label being edited: one byte per voxel, so structures cannot overlap. Axes run left,
// posterior, superior, and left is fastest.

export function fromBase64(text) {
  return new Uint32Array(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
}

export function toBase64(runs) {
  const bytes = new Uint8Array(runs.buffer);
  const pieces = [];
  for (let at = 0; at < bytes.length; at += 8192) {
    pieces.push(String.fromCharCode(...bytes.subarray(at, at + 8192)));
  }
  return btoa(pieces.join(''));
}

/** A run is its length times 8, plus its value. */
export function runsOf(voxels) {
  const words = new Uint32Array(voxels.buffer, 0, voxels.length >> 2);
  const runs = [];
  for (let start = 0, end = 0; start < voxels.length; start = end) {
    const value = voxels[start];
    while (voxels[end] === value) {
      // Most of a label is background, which is passed over four voxels at a time.
      end += value === 0 && (end & 3) === 0 && words[end >> 2] === 0 ? 4 : 1;
    }
    runs.push((end - start) * 8 + value);
  }
  return Uint32Array.from(runs);
}

function unpacked(text, size) {
  const voxels = new Uint8Array(size);
  let at = 0;
  for (const run of fromBase64(text)) {
    if (run & 7) voxels.fill(run & 7, at, at + (run >>> 3));
    at += run >>> 3;
  }
  return voxels;
}

export class Label {
  #undone = [];
  #done = [];
  #stroke = new Map();

  /** `work` is the server's: {label, painted, marks, restored}. */
  constructor(shape, { label, painted, marks, restored }) {
    [this.columns, this.rows, this.slices] = this.shape = shape;
    this.voxels = unpacked(label, this.columns * this.rows * this.slices);
    /** 1 where a person has painted or erased, whether or not that changed the voxel. */
    this.painted = unpacked(painted, this.voxels.length);
    this.facts = { marks, restored };
  }

  toRuns() {
    return runsOf(this.voxels);
  }

  toWork() {
    return { label: toBase64(this.toRuns()), painted: toBase64(runsOf(this.painted)), ...this.facts };
  }

  /** The voxels as they were before some steps. */
  without(steps) {
    const voxels = this.voxels.slice();
    for (const { at, values } of steps.toReversed()) at.forEach((index, n) => (voxels[index] = values[n]));
    return voxels;
  }

  get lastStep() {
    return this.#done.at(-1);
  }

  /** The person's strokes since a tool was last used. */
  strokesSince(tool) {
    return this.#done.slice(this.#done.findLastIndex(step => step.tool === tool) + 1).filter(step => !step.tool);
  }

  indexOf(i, j, k) {
    return i + this.columns * (j + this.rows * k);
  }

  /** Set a voxel, as part of the stroke that `commit` ends. */
  set(index, value, painted = 1) {
    if (this.voxels[index] === value && this.painted[index] === painted) return;
    if (!this.#stroke.has(index)) this.#stroke.set(index, [this.voxels[index], this.painted[index]]);
    [this.voxels[index], this.painted[index]] = [value, painted];
  }

  /** End the stroke, making it one undo step, a tool's if one is named. Returns whether it changed anything. */
  commit(tool = null, facts = this.facts) {
    if (!this.#stroke.size) return false;
    const [values, painted] = [0, 1].map(n => Uint8Array.from(this.#stroke.values(), before => before[n]));
    this.#done.push({ at: Uint32Array.from(this.#stroke.keys()), values, painted, facts: this.facts, tool });
    this.facts = facts;
    this.#stroke.clear();
    this.#undone = [];
    return true;
  }

  /** Make a tool's changes, each an index times 8 plus a value, part of an earlier step. What has been painted since stays. */
  amend(step, changes) {
    if (!this.#done.includes(step)) return;
    const since = this.#done.slice(this.#done.indexOf(step));
    const taken = new Set([...since.flatMap(each => [...each.at]), ...this.#stroke.keys()]);
    const own = changes.filter(change => !taken.has(change >>> 3));
    step.at = Uint32Array.from([...step.at, ...own.map(change => change >>> 3)]);
    step.values = Uint8Array.from([...step.values, ...own.map(change => this.voxels[change >>> 3])]);
    step.painted = Uint8Array.from([...step.painted, ...own.map(change => this.painted[change >>> 3])]);
    for (const change of own) this.voxels[change >>> 3] = change & 7;
  }

  /** Become another label, in one undo step. Returns whether that changed anything. */
  assign(other, tool = null) {
    for (let index = 0; index < this.voxels.length; index++) this.set(index, other.voxels[index], other.painted[index]);
    return this.commit(tool, other.facts);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Undo and redo return the slice that they changed first, or null if there was no step. */
  undo() {
    return this.#swap(this.#done, this.#undone);
  }

  redo() {
    return this.#swap(this.#undone, this.#done);
  }

  #swap(from, to) {
    if (this.#stroke.size || !from.length) return null;
    const step = from.at(-1);
    const { at, values, painted } = step;
    at.forEach((index, n) => {
      [this.voxels[index], values[n]] = [values[n], this.voxels[index]];
      [this.painted[index], painted[n]] = [painted[n], this.painted[index]];
    });
    [this.facts, step.facts] = [step.facts, this.facts];
    to.push(from.pop());
    return Math.floor(at[0] / (this.columns * this.rows));
  }
}

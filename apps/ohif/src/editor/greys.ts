// A scan's grey values, in the label's order. They arrive slice by slice, from the middle of the atria.

import type { Axis, Vector } from './geometry.ts';
import type { SliceLoader } from './ohif.ts';

const AT_ONCE = 4;
const RETRY_MS = 2000;

export class Greys {
  readonly values: Uint16Array;
  readonly #missing: Set<number>;
  /** Slices that did not load, and are being asked for again. */
  readonly #failed = new Set<number>();
  readonly #load: SliceLoader;
  readonly #onChange: () => void;
  readonly #area: number;
  #isClosed = false;

  constructor([columns, rows, slices]: Vector, load: SliceLoader, onChange: () => void) {
    this.#area = columns * rows;
    this.values = new Uint16Array(this.#area * slices);
    this.#missing = new Set(Array(slices).keys());
    this.#load = load;
    this.#onChange = onChange;
  }

  /** Ends when the first slice has been tried. The others go on arriving. */
  async fetchAround(first: number) {
    await this.#try(first);
    const queue = [...this.#missing].sort((a, b) => Math.abs(a - first) - Math.abs(b - first));
    for (let n = 0; n < AT_ONCE; n++) void this.#work(queue);
  }

  /** Why a slice cannot be shown whole. */
  troubleWith(axis: Axis, slice: number) {
    const lacks = (slices: Set<number>) => (axis === 2 ? slices.has(slice) : slices.size > 0);
    return lacks(this.#failed) ? 'Part of the scan did not load. Trying again…' : lacks(this.#missing) && 'Loading…';
  }

  close() {
    this.#isClosed = true;
  }

  async #work(queue: number[]) {
    for (let slice = queue.shift(); slice !== undefined && !this.#isClosed; slice = queue.shift()) {
      if (await this.#try(slice)) continue;
      queue.push(slice);
      await new Promise(resolve => setTimeout(resolve, RETRY_MS));
    }
  }

  async #try(slice: number) {
    try {
      this.values.set(await this.#load(slice), slice * this.#area);
      this.#missing.delete(slice);
      this.#failed.delete(slice);
    } catch {
      this.#failed.add(slice);
    }
    this.#onChange();
    return !this.#missing.has(slice);
  }
}

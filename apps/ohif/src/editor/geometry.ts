// A scan's grid, whose axes run left, posterior and superior, and its planes.

import type { OpenedMessage, Plane } from '../common/schema';

export type Axis = 0 | 1 | 2;
export type Pair = [number, number];
export type Vector = [number, number, number];

/** The axes that run across and along the planes normal to each axis. */
export const IN_PLANE: [Axis, Axis][] = [
  [1, 2],
  [0, 2],
  [0, 1],
];

export const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);
export const vector = (of: (axis: Axis) => number): Vector => [of(0), of(1), of(2)];
export const dot = (a: Vector, b: Vector) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const cross = (a: Vector, b: Vector) =>
  vector(n => a[(n + 1) % 3] * b[(n + 2) % 3] - a[(n + 2) % 3] * b[(n + 1) % 3]);
export const plus = (a: Vector, b: Vector, times = 1) => vector(n => a[n] + b[n] * times);
export const unit = (a: Vector) => vector(n => a[n] / Math.hypot(...a));

/** Of a box whose axes each go from a first index to one past the last. */
export const middleOf = (box: Pair[]) => vector(n => (box[n][0] + box[n][1] - 1) / 2);

export const inPlane = (axis: Axis, point: readonly number[]): Pair => [
  point[IN_PLANE[axis][0]],
  point[IN_PLANE[axis][1]],
];
export const inVolume = (axis: Axis, slice: number, point: Pair) => point.toSpliced(axis, 0, slice) as Vector;

/** Between voxel indices and the world, which is in RAS millimetres, as a `Plane` is. */
export class Grid {
  readonly shape: Vector;
  readonly spacing: Vector;
  readonly #origin: Vector;
  readonly #steps: Vector[];
  readonly #inverse: Vector[];

  constructor({ shape, affine }: Pick<OpenedMessage, 'shape' | 'affine'>) {
    const column = (n: number) => vector(row => affine[row][n] * (row < 2 ? -1 : 1)); // it comes in LPS
    const steps = [0, 1, 2].map(column);
    const normals = steps.map((_, n) => cross(steps[(n + 1) % 3], steps[(n + 2) % 3]));
    this.shape = shape;
    this.spacing = vector(n => Math.hypot(...steps[n]));
    this.#origin = column(3);
    this.#steps = steps;
    this.#inverse = normals.map(normal => vector(n => normal[n] / dot(normals[0], steps[0])));
  }

  toWorld(indices: Vector) {
    return this.#steps.reduce((sum, step, n) => plus(sum, step, indices[n]), this.#origin);
  }

  toIndices(world: Vector) {
    return vector(n => dot(this.#inverse[n], plus(world, this.#origin, -1)));
  }

  nearestVoxel(indices: Vector) {
    return vector(n => clamp(Math.round(indices[n]), 0, this.shape[n] - 1));
  }

  /** One whole slice. */
  plane(axis: Axis, slice: number): Plane {
    const middle = vector(n => (n === axis ? slice : (this.shape[n] - 1) / 2));
    const radius_mm = Math.hypot(...IN_PLANE[axis].map(n => this.shape[n] * this.spacing[n])) / 2;
    return { centre: this.toWorld(middle), normal: unit(this.#inverse[axis]), radius_mm };
  }

  isSlice(plane: Plane, axis: Axis, slice: number) {
    const isParallel = Math.abs(dot(plane.normal, unit(this.#inverse[axis]))) > 0.999;
    return isParallel && Math.round(this.toIndices(plane.centre)[axis]) === slice;
  }
}

// A view of the slices along one axis of the scan's own grid, so that each pixel is one voxel.

import { button, fill, h } from '../../common/dom.ts';
import { type Axis, clamp, inPlane, middleOf, type Pair, vector } from '../geometry.ts';
import { isCorrected, type Session } from '../session.ts';
import { goTo, type Open, shownLabel, state, type ViewName, watch } from '../state.ts';
import { drawable, Layer } from './layer.ts';
import { drawLabel, drawPointers } from './overlay.ts';
import { drawSlice, framing, picture, type Traced, trace } from './slice.ts';

/** The patient's directions at the top and at the left. */
const EDGES = [
  ['S', 'A'],
  ['S', 'R'],
  ['A', 'R'],
];

export class PlaneView {
  readonly element: HTMLElement;
  readonly axis: Axis;
  readonly #image = new Layer(context => state.open && this.#drawImage(context, state.open));
  readonly #pointers = new Layer(context => state.open && drawPointers(context, this, state.open));
  readonly #buffer = h('canvas');
  readonly #caption = h('span');
  readonly #trouble = h('p', { className: 'bi-view-trouble bi-hint', role: 'status' });
  #greys: HTMLCanvasElement | null = null;
  #traced: Traced[][] | null = null;
  #drawn = -1;
  #centre: Pair = [0, 0];
  #zoom = 1;
  #crossing = '';

  constructor(name: ViewName, axis: Axis, session: Session) {
    this.axis = axis;
    const title = 'Refine and Interpolate take this slice to be right all over. Click to take that back.';
    const corrected = button('Corrected', () => session.toggleCorrected(axis), { title });
    const [top, left] = EDGES[axis];
    this.element = h(
      'section',
      { className: 'bi-view', ariaLabel: name },
      this.#image.canvas,
      this.#pointers.canvas,
      h('p', { className: 'bi-view-name' }, `${name} `, this.#caption),
      h('p', { className: 'bi-view-top' }, top),
      h('p', { className: 'bi-view-left' }, left),
      this.#trouble,
      corrected,
    );

    watch(['open'], () => this.reset());
    watch(['open', 'window', 'pixels'], () => {
      this.#greys = null;
      this.#image.redraw();
    });
    watch(['open', 'edits', 'viewing', 'compared', 'map'], () => {
      this.#traced = null;
      this.#image.redraw();
    });
    watch(['overlay', 'filled', 'opacity'], this.#image.redraw);
    watch(['at'], () => this.#follow());
    let hadCursor = false;
    watch(['cursor', 'outline'], () => {
      const hasCursor = state.cursor?.axis === axis;
      if (hasCursor || hadCursor) this.#pointers.redraw();
      hadCursor = hasCursor;
    });
    watch(['open', 'notes', 'at', 'tool', 'radius', 'found', 'dragged', 'edits', 'viewing'], this.#pointers.redraw);
    watch(['open', 'at', 'edits', 'viewing'], () => {
      corrected.hidden = !state.open || state.viewing !== null;
      corrected.ariaPressed = String(state.open !== null && isCorrected(state.open, axis, this.slice));
    });
  }

  get slice() {
    return state.at[this.axis];
  }

  /** From a slice's pixel indices to the element's CSS pixels. */
  get transform() {
    if (!state.open) return new DOMMatrix();
    const { scan, grid } = state.open;
    return framing(this.element, scan.box, grid.spacing, this.axis, this.#centre, this.#zoom);
  }

  toScreen([i, j]: Pair): Pair {
    const { x, y } = this.transform.transformPoint({ x: i, y: j });
    return [x, y];
  }

  /** The pixel indices under a pointer. */
  pointAt({ clientX, clientY }: MouseEvent): Pair {
    const { left, top } = this.element.getBoundingClientRect();
    const { x, y } = this.transform.inverse().transformPoint({ x: clientX - left, y: clientY - top });
    return [x, y];
  }

  step(slices: number) {
    goTo(vector(n => state.at[n] + (n === this.axis ? slices : 0)));
  }

  zoom(factor: number) {
    this.#zoom = clamp(this.#zoom * factor, 0.1, 40);
    this.#moved();
  }

  /** Bring the pixel `from` to where `to` is. */
  pan(from: Pair, to: Pair) {
    this.#centre = [this.#centre[0] + from[0] - to[0], this.#centre[1] + from[1] - to[1]];
    this.#moved();
  }

  reset() {
    if (state.open) this.#centre = inPlane(this.axis, middleOf(state.open.scan.box));
    this.#zoom = 1;
    this.#moved();
  }

  #moved() {
    this.#image.redraw();
    this.#pointers.redraw();
  }

  /** Show the crosshairs' slice, and keep them in sight when they are moved from elsewhere. */
  #follow() {
    if (this.slice !== this.#drawn) this.#image.redraw();
    const { clientWidth, clientHeight } = this.element;
    const point = inPlane(this.axis, state.at);
    const [x, y] = this.toScreen(point);
    const isInSight = x >= 0 && x <= clientWidth && y >= 0 && y <= clientHeight;
    if (!isInSight && clientWidth && point.join() !== this.#crossing) this.pan(point, this.#centre);
    this.#crossing = point.join();
  }

  #drawImage(context: CanvasRenderingContext2D, open: Open) {
    const { axis, slice, transform } = this;
    const { greys, grid } = open;
    if (slice !== this.#drawn) this.#greys = this.#traced = null;
    this.#drawn = slice;
    this.#greys ??= drawable(picture(greys.values, grid.shape, axis, slice, state.window), this.#buffer);
    drawSlice(context, transform, this.#greys);
    if (state.overlay) {
      const volumes = [shownLabel()?.voxels, state.compared?.label.voxels, state.map?.levels];
      this.#traced ??= volumes.map(voxels => (voxels ? trace(voxels, grid.shape, axis, slice) : []));
      drawLabel(context, open, transform, this.#traced);
    }

    fill(this.#caption, `${slice + 1} / ${grid.shape[axis]}`);
    fill(this.#trouble, greys.troubleWith(axis, slice));
    // Where the picture is, for programs that drive the page.
    Object.assign(this.element.dataset, { slice, transform });
  }
}

// Another scan of the patient. It shows the plane of the view that was last used, as far from the
// middle of its own atria. Nothing is registered, so scrolling here moves it alone.

import { fill, h } from '../../common/dom.ts';
import { type Axis, clamp, inPlane, middleOf, type Vector } from '../geometry.ts';
import { type Beside, state, watch } from '../state.ts';
import { drawable, Layer } from './layer.ts';
import { drawLabel } from './overlay.ts';
import { drawSlice, framing, picture, trace } from './slice.ts';
import { onWheel } from './wheel.ts';

const AXES = { Sagittal: 0, Coronal: 1, Axial: 2 } as const;

export class BesideView {
  readonly element: HTMLElement;
  readonly #image = new Layer(context => state.beside && this.#draw(context, state.beside));
  readonly #buffer = h('canvas');
  readonly #caption = h('p', { className: 'bi-view-name' });
  readonly #trouble = h('p', { className: 'bi-view-trouble bi-hint', role: 'status' });
  #axis: Axis = 2;
  #offsets: Vector = [0, 0, 0];
  #zoom = 1;

  constructor() {
    this.element = h(
      'section',
      { className: 'bi-view', ariaLabel: 'Beside' },
      this.#image.canvas,
      this.#caption,
      this.#trouble,
    );
    onWheel(this);
    watch(['beside'], () => this.reset());
    watch(['active', 'at', 'pixels', 'overlay', 'filled', 'opacity'], () => {
      if (state.active !== '3D' && state.active !== 'Beside') this.#axis = AXES[state.active];
      this.#image.redraw();
    });
  }

  step(slices: number) {
    this.#offsets[this.#axis] += slices;
    this.#image.redraw();
  }

  zoom(factor: number) {
    this.#zoom = clamp(this.#zoom * factor, 0.1, 40);
    this.#image.redraw();
  }

  reset() {
    this.#offsets = [0, 0, 0];
    this.#zoom = 1;
    this.#image.redraw();
  }

  #draw(context: CanvasRenderingContext2D, { scan, grid, greys, voxels }: Beside) {
    if (!state.open) return;
    const [axis, middle] = [this.#axis, middleOf(scan.box)];
    const mm = (state.at[axis] - middleOf(state.open.scan.box)[axis]) * state.open.grid.spacing[axis];
    const slice = clamp(
      Math.round(middle[axis] + mm / grid.spacing[axis]) + this.#offsets[axis],
      0,
      grid.shape[axis] - 1,
    );
    const transform = framing(this.element, scan.box, grid.spacing, axis, inPlane(axis, middle), this.#zoom);
    drawSlice(context, transform, drawable(picture(greys.values, grid.shape, axis, slice, scan.window), this.#buffer));
    if (state.overlay) drawLabel(context, state.open, transform, [trace(voxels, grid.shape, axis, slice), [], []]);
    fill(this.#caption, `${scan.id} ${slice + 1} / ${grid.shape[axis]} · ${scan.source}`);
    fill(this.#trouble, greys.troubleWith(axis, slice));
  }
}

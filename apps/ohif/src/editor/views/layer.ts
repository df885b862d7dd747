// A canvas that covers a view, and is drawn at most once a frame.

import { h } from '../../common/dom.ts';

export class Layer {
  readonly canvas = h('canvas', { className: 'bi-layer' });
  readonly #draw: (context: CanvasRenderingContext2D) => void;
  #isDue = false;

  /** `draw` is given a clear canvas, in CSS pixels. */
  constructor(draw: (context: CanvasRenderingContext2D) => void) {
    this.#draw = draw;
    new ResizeObserver(this.redraw).observe(this.canvas);
  }

  redraw = () => {
    if (!this.#isDue) requestAnimationFrame(this.#paint);
    this.#isDue = true;
  };

  #paint = () => {
    this.#isDue = false;
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(size => Math.round(size * devicePixelRatio));
    const context = width && height && contextOf(canvas);
    if (!context) return;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.reset();
    context.scale(width / canvas.clientWidth, height / canvas.clientHeight);
    this.#draw(context);
  };
}

/** The hint keeps drawing on the processor, which is many times faster than an emulated GPU. */
export const contextOf = (canvas: HTMLCanvasElement) => canvas.getContext('2d', { willReadFrequently: true });

/** Pixels, as something that can be drawn at any scale. */
export function drawable(image: ImageData, canvas: HTMLCanvasElement) {
  if (canvas.width !== image.width || canvas.height !== image.height) {
    Object.assign(canvas, { width: image.width, height: image.height });
  }
  contextOf(canvas)?.putImageData(image, 0, 0);
  return canvas;
}

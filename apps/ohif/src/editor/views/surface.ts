// The label in 3D. Where a cavity shows, it has no wall. A drag turns it, and a click goes to that place.

import { fill, h } from '../../common/dom.ts';
import { clamp, cross, dot, middleOf, type Pair, plus, type Vector, vector } from '../geometry.ts';
import { handles, titleOf } from '../openings.ts';
import type { Session } from '../session.ts';
import { editable, goTo, type Handle, type Open, shownLabel, state, update, watch } from '../state.ts';
import { drawable, Layer } from './layer.ts';
import { ACCENT, drawDot, HANDLE_PX } from './overlay.ts';
import type { Surfels } from './surfels.ts';

const PIXELS_PER_CELL = 1.7;
const MOST_PIXELS = 480;
const SETTLE_MS = 150;
const CLICK_PX = 4;

/** The way from the middle of the atria towards the viewer, at first: from behind, and a little above. */
const FIRST_VIEW = { turn: 0, rise: 0.25, zoom: 1 };

export class SurfaceView {
  readonly element: HTMLElement;
  readonly #session: Session;
  readonly #image = new Layer(context => state.open && this.#drawSurface(context, state.open));
  readonly #pointers = new Layer(context => state.open && this.#drawPointers(context, state.open));
  readonly #worker = new Worker(new URL('./surfels.worker.ts', import.meta.url), { type: 'module' });
  readonly #buffer = h('canvas');
  readonly #caption = h('span');
  #surfels: Surfels = { points: new Float32Array(), cellMm: 1 };
  /** For each pixel of the picture, the offset of the point that it shows, or -1. */
  #shown = { points: new Int32Array(), width: 0, scale: 1 };
  #camera = FIRST_VIEW;

  constructor(session: Session) {
    this.#session = session;
    const trouble = h('p', { className: 'bi-view-trouble bi-hint', role: 'status' });
    const name = h('p', { className: 'bi-view-name' }, '3D ', this.#caption);
    this.element = h(
      'section',
      { className: 'bi-view', ariaLabel: '3D' },
      this.#image.canvas,
      this.#pointers.canvas,
      name,
      trouble,
    );
    this.element.onpointerdown = event => state.open && this.#press(event, state.open);
    this.element.onwheel = event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 500));
    };
    this.#worker.onerror = () => fill(trouble, 'The 3D view has stopped. Reload the page.');
    this.#followLabel();
    watch(['open'], () => this.reset());
    watch(['at', 'tool', 'found', 'dragged', 'edits', 'viewing'], this.#pointers.redraw);
  }

  step(steps: number) {
    this.#aim({ turn: this.#camera.turn + steps / 4 });
  }

  zoom(factor: number) {
    this.#aim({ zoom: clamp(this.#camera.zoom * factor, 0.3, 6) });
  }

  reset() {
    this.#aim(FIRST_VIEW);
  }

  #aim(change: Partial<typeof FIRST_VIEW>) {
    this.#camera = { ...this.#camera, ...change };
    this.#image.redraw();
    this.#pointers.redraw();
  }

  /** The worker has one label at a time, and then the newest. */
  #followLabel() {
    let timer: ReturnType<typeof setTimeout>;
    let [isWorking, isStale] = [false, false];
    const rebuild = () => {
      const label = shownLabel();
      isStale = isWorking;
      if (isWorking || !label || !state.open) return;
      isWorking = true;
      this.#worker.postMessage({ runs: label.toRuns(), shape: label.shape, spacing: state.open.grid.spacing });
    };
    this.#worker.onmessage = ({ data }: MessageEvent<Surfels>) => {
      this.#surfels = data;
      this.#image.redraw();
      isWorking = false;
      if (isStale) rebuild();
      else this.element.ariaBusy = 'false';
    };
    watch(['open', 'edits', 'viewing'], () => {
      this.element.ariaBusy = 'true';
      clearTimeout(timer);
      timer = setTimeout(rebuild, SETTLE_MS);
    });
  }

  /** In millimetres along the grid's axes. `perMm` is in CSS pixels. */
  #frame({ scan, grid }: Open) {
    const { turn, rise, zoom } = this.#camera;
    const towards: Vector = [Math.sin(turn) * Math.cos(rise), Math.cos(turn) * Math.cos(rise), Math.sin(rise)];
    const right: Vector = [-Math.cos(turn), Math.sin(turn), 0];
    const middle = vector(n => middleOf(scan.box)[n] * grid.spacing[n]);
    const across = 1.15 * Math.max(...vector(n => (scan.box[n][1] - scan.box[n][0]) * grid.spacing[n]));
    const perMm = (Math.min(this.element.clientWidth, this.element.clientHeight) / across) * zoom;
    return { towards, right, down: cross(right, towards), middle, perMm };
  }

  #toScreen(open: Open, indices: Vector): Pair {
    const { right, down, middle, perMm } = this.#frame(open);
    const offset = vector(n => indices[n] * open.grid.spacing[n] - middle[n]);
    const { clientWidth, clientHeight } = this.element;
    return [clientWidth / 2 + dot(offset, right) * perMm, clientHeight / 2 + dot(offset, down) * perMm];
  }

  #drawSurface(context: CanvasRenderingContext2D, open: Open) {
    const {
      right: [rx, ry],
      down: [dx, dy, dz],
      towards: [tx, ty, tz],
      middle: [mx, my, mz],
      perMm,
    } = this.#frame(open);
    const { clientWidth, clientHeight } = this.element;
    const { points, cellMm } = this.#surfels;
    const scale = Math.min(PIXELS_PER_CELL / cellMm / perMm, MOST_PIXELS / Math.min(clientWidth, clientHeight));
    const [width, height] = [clientWidth, clientHeight].map(size => Math.ceil(size * scale));
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const depths = new Float32Array(width * height).fill(-Infinity);
    const shown = new Int32Array(width * height).fill(-1);
    const colours = open.scan.structures.map(each => each.colour);
    for (let at = 0; at < points.length; at += 7) {
      const facing = points[at + 3] * tx + points[at + 4] * ty + points[at + 5] * tz;
      if (facing < -0.2) continue;
      const x = points[at] - mx;
      const y = points[at + 1] - my;
      const z = points[at + 2] - mz;
      const column = Math.floor((clientWidth / 2 + (x * rx + y * ry) * perMm) * scale);
      const row = Math.floor((clientHeight / 2 + (x * dx + y * dy + z * dz) * perMm) * scale);
      if (column < 1 || column >= width - 1 || row < 1 || row >= height - 1) continue;
      const depth = x * tx + y * ty + z * tz;
      const light = 0.25 + 0.7 * Math.max(facing, 0);
      const colour = colours[points[at + 6] - 1];
      const shade = 0xff000000 | ((colour[2] * light) << 16) | ((colour[1] * light) << 8) | (colour[0] * light);
      for (let j = -1; j <= 1; j++) {
        for (let i = -1, pixel = (row + j) * width + column - 1; i <= 1; i++, pixel++) {
          const near = depth - (i * i + j * j) * cellMm; // each point has the pixels nearest to it
          if (near <= depths[pixel]) continue;
          depths[pixel] = near;
          pixels[pixel] = shade;
          shown[pixel] = at;
        }
      }
    }
    this.#shown = { points: shown, width, scale };
    context.drawImage(drawable(image, this.#buffer), 0, 0, width / scale, height / scale);
    const sides = [
      ['the right', 'the left'],
      ['the front', 'behind'],
      ['below', 'above'],
    ];
    const towards = [tx, ty, tz];
    const axis = towards.findIndex(part => Math.abs(part) === Math.max(...towards.map(Math.abs)));
    fill(this.#caption, `from ${sides[axis][Number(towards[axis] > 0)]}`);
  }

  #drawPointers(context: CanvasRenderingContext2D, open: Open) {
    const [x, y] = this.#toScreen(open, state.at);
    context.strokeStyle = ACCENT;
    context.lineWidth = 1.5;
    context.stroke(new Path2D(`M${x - 7},${y}h14M${x},${y - 7}v14`));
    for (const handle of handles()) {
      drawDot(context, this.#toScreen(open, open.grid.toIndices(handle.plane.centre)), titleOf(handle.name));
    }
  }

  #press(first: PointerEvent, open: Open) {
    const { element } = this;
    const { turn, rise } = this.#camera;
    const place = (world: Vector) => this.#toScreen(open, open.grid.toIndices(world));
    const away = (handle: Handle) =>
      Math.hypot(place(handle.plane.centre)[0] - first.offsetX, place(handle.plane.centre)[1] - first.offsetY);
    const handle = handles()
      .sort((a, b) => away(a) - away(b))
      .find(each => away(each) < 2 * HANDLE_PX);
    let isDrag = false;
    element.setPointerCapture(first.pointerId);
    element.onpointermove = ({ clientX, clientY }) => {
      const [x, y] = [clientX - first.clientX, clientY - first.clientY];
      isDrag ||= Math.hypot(x, y) > CLICK_PX;
      if (!isDrag) return;
      if (!handle || !editable()) return this.#aim({ turn: turn + x / 100, rise: clamp(rise + y / 100, -1.55, 1.55) });
      const { centre, normal } = handle.plane;
      const [from, to] = [centre, plus(centre, normal)].map(place);
      const [nx, ny] = [to[0] - from[0], to[1] - from[1]];
      // An opening that faces the viewer would shoot off at the least movement.
      const mm = (x * nx + y * ny) / Math.max(nx * nx + ny * ny, this.#frame(open).perMm ** 2 / 4);
      update({ dragged: { ...handle, plane: { ...handle.plane, centre: plus(centre, normal, mm) } } });
    };
    element.onlostpointercapture = () => {
      element.onpointermove = null;
      if (state.dragged && isDrag && handle) return this.#session.moveOpening(state.dragged);
      if (isDrag) return;
      if (handle) return goTo(open.grid.toIndices(handle.plane.centre));
      const { points, width, scale } = this.#shown;
      const at = points[Math.floor(first.offsetY * scale) * width + Math.floor(first.offsetX * scale)];
      if (at >= 0) goTo(vector(n => this.#surfels.points[at + n] / open.grid.spacing[n]));
    };
  }
}

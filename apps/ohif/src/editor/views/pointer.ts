// Mouse, pen and trackpad on a slice.

import { IN_PLANE, inPlane, inVolume, type Pair, plus, type Vector, vector } from '../geometry.ts';
import { chord, handles, slid, tilted } from '../openings.ts';
import type { Session } from '../session.ts';
import { brushed, enclosed } from '../shapes.ts';
import { announce, editable, goTo, type Open, state, update, watch } from '../state.ts';
import { AIMED, isCavity } from '../tools.ts';
import { HANDLE_PX } from './overlay.ts';
import type { PlaneView } from './plane.ts';
import { onWheel } from './wheel.ts';

/** Same brightness keeps to greys this near the first one, as a share of the window. */
const BRIGHTNESS_TOLERANCE = 0.18;

/** What a press does until it is released. Points are pixel indices of the view's slice. */
interface Drag {
  move(point: Pair, event: PointerEvent): void;
  end?(): unknown;
}

interface Press {
  view: PlaneView;
  open: Open;
  session: Session;
  start: Pair;
  event: PointerEvent;
}

/** The mean grey of the 3 x 3 pixels around a voxel, since one alone is noisy. */
function brightness({ open: { greys, grid, label }, view }: Press, voxel: Vector) {
  const [u, v] = IN_PLANE[view.axis];
  let sum = 0;
  for (let n = 0; n < 9; n++) {
    const offset = vector(axis => (axis === u ? (n % 3) - 1 : axis === v ? Math.floor(n / 3) - 1 : 0));
    sum += greys.values[label.indexOf(grid.nearestVoxel(plus(voxel, offset)))];
  }
  return sum / 9;
}

function painting(press: Press): Drag {
  const { view, open, session, start, event } = press;
  const { axis, slice } = view;
  const { label, grid } = open;
  const { tool, keepsToBrightness, window } = state;
  const value = tool === 'Eraser' || event.altKey ? 0 : state.structure;
  const sparesCavities = state.sparesCavities && value && !isCavity(value);
  const [spacing, shape] = [grid.spacing, grid.shape].map(each => inPlane(axis, each));
  const first = brightness(press, inVolume(axis, slice, start));
  const isAlike = (voxel: Vector) =>
    Math.abs(brightness(press, voxel) - first) <= BRIGHTNESS_TOLERANCE * (window[1] - window[0]);
  let last = start;

  function paint(pixels: Iterable<Pair>) {
    for (const pixel of pixels) {
      const voxel = inVolume(axis, slice, pixel);
      const index = label.indexOf(voxel);
      if (sparesCavities && isCavity(label.voxels[index])) continue;
      if (!keepsToBrightness || isAlike(voxel)) label.set(index, value);
    }
    announce('edits');
  }

  return {
    move(point) {
      if (tool === 'Lasso') update({ outline: [...state.outline, point] });
      else paint(brushed(last, point, state.radius, spacing, shape));
      last = point;
    },
    end() {
      if (tool === 'Lasso') paint(enclosed(state.outline, shape));
      session.drew(open, axis, slice, value);
    },
  };
}

function aiming({ view: { axis, slice }, session, start, event }: Press, tool: keyof typeof AIMED): Drag {
  return {
    move: point => update({ outline: [...(tool === 'Cut' ? [start] : state.outline), point] }),
    end() {
      const points = state.outline.map(point => inVolume(axis, slice, point));
      return session.useTool(AIMED[tool], { points, axis, inside: !event.altKey });
    },
  };
}

/** A press on the middle of an opening's line slides it, and one on an end tilts it. */
function handling({ view, open: { grid }, session, start, event }: Press): Drag | null {
  const { axis, slice } = view;
  const { adding } = state;
  if (adding) return { move() {}, end: () => session.addOpening(adding, inVolume(axis, slice, start)) };
  const toWorld = (point: Pair) => grid.toWorld(inVolume(axis, slice, point));
  const [x, y] = view.toScreen(start);
  const grips = handles().flatMap(handle => {
    const ends = chord(handle.plane, grid, axis, slice);
    if (!ends) return [];
    const middle = vector(n => (ends[0][n] + ends[1][n]) / 2);
    return [middle, ...ends].map(place => {
      const [gripX, gripY] = view.toScreen(inPlane(axis, grid.toIndices(place)));
      return { handle, middle, place, away: Math.hypot(gripX - x, gripY - y) };
    });
  });
  const grip = grips.sort((a, b) => a.away - b.away).find(each => each.away < 3 * HANDLE_PX);
  if (!grip) return null;
  const { handle, middle, place } = grip;
  if (event.altKey) return { move() {}, end: () => session.closeOpening(handle) };
  const from = toWorld(start);
  return {
    move(point) {
      if (point === start) return;
      const plane =
        place === middle
          ? slid(handle.plane, from, toWorld(point))
          : tilted(handle.plane, middle, from, toWorld(point));
      update({ dragged: { ...handle, plane } });
    },
    end: () => state.dragged && session.moveOpening(state.dragged),
  };
}

function contrast({ clientX, clientY }: PointerEvent): Drag {
  const [black, white] = state.window;
  return {
    move(_, event) {
      const width = Math.max((white - black) * Math.exp((event.clientX - clientX) / 300), 1);
      const level = (black + white) / 2 + ((event.clientY - clientY) / 400) * (white - black);
      update({ window: [level - width / 2, level + width / 2] });
    },
  };
}

function zooming(view: PlaneView, { clientY }: PointerEvent): Drag {
  let last = clientY;
  return {
    move(_, event) {
      view.zoom(Math.exp((event.clientY - last) / 150));
      last = event.clientY;
    },
  };
}

function dragOf(press: Press): Drag | null {
  const { view, start, event } = press;
  const { tool } = state;
  if (event.button === 2) return zooming(view, event);
  if (event.button === 1 || tool === 'Pan') return { move: point => view.pan(start, point) };
  if (event.shiftKey || tool === 'Crosshairs') return { move: point => goTo(inVolume(view.axis, view.slice, point)) };
  if (tool === 'Contrast') return contrast(event);
  if (!editable()) return null;
  update({ overlay: true });
  if (tool === 'Openings') return handling(press);
  return tool === 'Brush' || tool === 'Eraser' || tool === 'Lasso' ? painting(press) : aiming(press, tool);
}

export function attachPointer(view: PlaneView, session: Session) {
  const { element, axis } = view;
  let drag: (Drag & { slice: number }) | null = null;

  function finish() {
    const ended = drag;
    drag = null;
    if (!ended) return;
    ended.end?.();
    update({ outline: [] });
  }

  element.onpointerdown = event => {
    if (!state.open || drag || event.button > 2 || event.target instanceof HTMLButtonElement) return;
    const start = view.pointAt(event);
    const begun = dragOf({ view, open: state.open, session, start, event });
    if (!begun) return;
    element.setPointerCapture(event.pointerId);
    drag = { ...begun, slice: view.slice };
    drag.move(start, event);
    update({ cursor: { axis, point: start } });
  };
  element.onpointermove = event => {
    const point = view.pointAt(event);
    if (drag) drag.move(point, event);
    else if (event.shiftKey) goTo(inVolume(axis, view.slice, point));
    update({ cursor: { axis, point } });
  };
  element.onpointerup = element.onpointercancel = finish;
  element.onpointerleave = () => update({ cursor: null });
  onWheel(view);
  watch(['at'], () => drag?.slice !== view.slice && finish());
  watch(['busy', 'large'], finish);
}

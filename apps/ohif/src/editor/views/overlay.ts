// What is drawn over a slice: the label voxel for voxel, and the crosshairs, handles and tool.

import { inPlane, type Pair } from '../geometry.ts';
import { chord, handles, titleOf } from '../openings.ts';
import { type Open, state } from '../state.ts';
import type { PlaneView } from './plane.ts';
import type { Traced } from './slice.ts';

const CROSSHAIR_GAP_PX = 14;
const PIN_COLOUR = '#ffc857';
const MAP_COLOUR = '#ff3df2';
export const HANDLE_PX = 5;
export const ACCENT = '#5acce6';

/** A path in pixel indices, on the screen, where a line is as thick one way as the other. */
function onScreen(path: Path2D, transform: DOMMatrix) {
  const moved = new Path2D();
  moved.addPath(path, transform);
  return moved;
}

export function drawLabel(
  context: CanvasRenderingContext2D,
  { scan }: Open,
  transform: DOMMatrix,
  [label, compared, map]: Traced[][],
) {
  context.lineWidth = 1.25;
  context.globalAlpha = state.filled ? state.opacity : Math.min(state.opacity * 2.5, 1);
  label.forEach(({ area, edge }, n) => {
    context.fillStyle = context.strokeStyle = `rgb(${scan.structures[n].colour})`;
    if (state.filled) context.fill(onScreen(area, transform));
    else context.stroke(onScreen(edge, transform));
  });
  context.fillStyle = MAP_COLOUR;
  map.forEach(({ area }, level) => {
    context.globalAlpha = level ? 0.85 : 0.4;
    context.fill(onScreen(area, transform));
  });
  context.globalAlpha = 0.9;
  context.lineWidth = 1;
  context.strokeStyle = 'white';
  for (const { edge } of compared) context.stroke(onScreen(edge, transform));
}

export function drawDot(context: CanvasRenderingContext2D, [x, y]: Pair, text = '', radius = HANDLE_PX) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = 'white';
  context.fill();
  drawText(context, [x, y], text, 'white');
}

/** Beside a point, and within the view. */
function drawText(context: CanvasRenderingContext2D, [x, y]: Pair, text: string, colour: string) {
  context.font = '11px Inter, sans-serif';
  context.fillStyle = colour;
  context.strokeStyle = 'black';
  context.lineWidth = 2;
  const { clientWidth } = context.canvas;
  const left = x < clientWidth ? Math.min(x + 8, clientWidth - context.measureText(text).width - 4) : x;
  context.strokeText(text, left, y - 8);
  context.fillText(text, left, y - 8);
}

function drawCrosshairs(context: CanvasRenderingContext2D, view: PlaneView) {
  const [x, y] = view.toScreen(inPlane(view.axis, state.at));
  const far = view.element.clientWidth + view.element.clientHeight;
  context.beginPath();
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    context.moveTo(x + dx * CROSSHAIR_GAP_PX, y + dy * CROSSHAIR_GAP_PX);
    context.lineTo(x + dx * far, y + dy * far);
  }
  context.strokeStyle = `${ACCENT}70`;
  context.stroke();
}

function drawHandles(context: CanvasRenderingContext2D, view: PlaneView, { grid }: Open) {
  for (const handle of handles()) {
    const ends = chord(handle.plane, grid, view.axis, view.slice);
    if (!ends) continue;
    const [a, b] = ends.map(end => view.toScreen(inPlane(view.axis, grid.toIndices(end))));
    context.strokeStyle = 'white';
    context.lineWidth = 1.5;
    context.stroke(new Path2D(`M${a}L${b}`));
    for (const end of [a, b]) drawDot(context, end, '', HANDLE_PX - 2);
    drawDot(context, [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], titleOf(handle.name));
  }
}

/** A reviewer's comment, on the slices through its place. */
function drawPin(context: CanvasRenderingContext2D, view: PlaneView, { scan: { pin } }: Open) {
  if (!pin || pin.place[view.axis] !== view.slice) return;
  const [x, y] = view.toScreen(inPlane(view.axis, pin.place));
  context.strokeStyle = PIN_COLOUR;
  context.lineWidth = 2;
  context.beginPath();
  context.arc(x, y, 2 * HANDLE_PX, 0, 2 * Math.PI);
  context.stroke();
  const text = `${pin.reviewer}: ${pin.comment}`;
  drawText(context, [x + HANDLE_PX, y - HANDLE_PX], text.length > 40 ? `${text.slice(0, 40)}…` : text, PIN_COLOUR);
}

export function drawPointers(context: CanvasRenderingContext2D, view: PlaneView, open: Open) {
  drawCrosshairs(context, view);
  drawPin(context, view, open);
  drawHandles(context, view, open);
  const { cursor, outline, tool, radius } = state;
  if (cursor?.axis !== view.axis) return;
  const path = new Path2D();
  for (const point of outline) path.lineTo(...point);
  if (tool === 'Lasso') path.closePath();
  if (tool === 'Brush' || tool === 'Eraser') {
    const [width, height] = inPlane(view.axis, open.grid.spacing);
    path.ellipse(...cursor.point, radius / width, radius / height, 0, 0, 2 * Math.PI);
  }
  context.strokeStyle = 'white';
  context.lineWidth = 1.25;
  context.stroke(onScreen(path, view.transform));
}

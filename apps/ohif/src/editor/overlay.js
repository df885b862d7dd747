// Draws the label over the slice, voxel for voxel, with the brush and the lasso on top.

import { h } from '../common/dom.js';
import { shownLabel, state, watch } from './state.js';

/** The voxels of each structure in one slice, as filled rows and as the edges around them. */
function trace(label, slice) {
  const { columns, rows } = label;
  const plane = label.voxels.subarray(label.indexOf(0, 0, slice), label.indexOf(0, 0, slice + 1));
  const paths = state.scan.structures.map(() => ({ area: new Path2D(), edge: new Path2D() }));
  for (let j = 0; j < rows; j++) {
    for (let i = 0, start = 0, at = j * columns; i < columns; i++, at++) {
      const value = plane[at];
      if (!value) continue;
      const { area, edge } = paths[value - 1];
      const side = (x, y, dx, dy) => {
        edge.moveTo(i + x, j + y);
        edge.lineTo(i + x + dx, j + y + dy);
      };
      if (plane[at - columns] !== value) side(-0.5, -0.5, 1, 0);
      if (plane[at + columns] !== value) side(-0.5, 0.5, 1, 0);
      if (i === 0 || plane[at - 1] !== value) {
        side(-0.5, -0.5, 0, 1);
        start = i;
      }
      if (i === columns - 1 || plane[at + 1] !== value) {
        side(0.5, -0.5, 0, 1);
        area.rect(start - 0.5, j - 0.5, i - start + 1, 1);
      }
    }
  }
  return paths;
}

function toolOutline([width, height]) {
  const path = new Path2D();
  for (const point of state.outline) path.lineTo(...point);
  if (state.tool === 'Lasso') path.closePath();
  if (state.cursor && ['Brush', 'Eraser'].includes(state.tool)) {
    path.ellipse(...state.cursor, state.radius / width, state.radius / height, 0, 0, 2 * Math.PI);
  }
  return path;
}

export function attachOverlay(viewport) {
  const canvas = h('canvas', { className: 'bi-overlay' });
  const context = canvas.getContext('2d');
  let paths, frame;

  function draw() {
    frame = null;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!shownLabel()) return;
    const { transform } = viewport;
    context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(transform));
    context.lineWidth = 1.25 / Math.hypot(transform.a, transform.b);
    if (state.overlay) {
      paths ??= trace(shownLabel(), state.slice);
      context.globalAlpha = state.filled ? state.opacity : Math.min(state.opacity * 2.5, 1);
      paths.forEach(({ area, edge }, n) => {
        context.fillStyle = context.strokeStyle = `rgb(${state.scan.structures[n].colour})`;
        if (state.filled) context.fill(area);
        else context.stroke(edge);
      });
    }
    context.globalAlpha = 1;
    context.strokeStyle = 'white';
    context.stroke(toolOutline(viewport.spacing));
  }

  const redraw = () => (frame ??= requestAnimationFrame(draw));
  viewport.element.append(canvas);
  viewport.onRender(draw);
  watch(['label', 'viewing', 'slice'], () => {
    paths = null;
    redraw();
  });
  watch(['cursor', 'outline', 'tool', 'radius', 'overlay', 'filled', 'opacity'], redraw);
}

// The coronal and sagittal planes through the pointer, for orientation. A click goes to a slice.

import { h } from '../common/dom.js';
import { shownLabel, state, watch } from './state.js';

const MARGIN_MM = 20;
const PLANES = [
  { name: 'Coronal', along: 0 },
  { name: 'Sagittal', along: 1 },
];

function extentOf(viewport, axis) {
  const margin = Math.round(MARGIN_MM / viewport.spacing[axis]);
  const [start, stop] = state.scan.box[axis];
  return [Math.max(start - margin, 0), Math.min(stop + margin, state.scan.shape[axis])];
}

function picture(viewport, along, through) {
  const label = shownLabel();
  const [[first, end], [bottom, top]] = [along, 2].map(axis => extentOf(viewport, axis));
  const { lower, upper } = viewport.window;
  const image = new ImageData(end - first, top - bottom);
  for (let k = top - 1, out = 0; k >= bottom; k--) {
    const pixels = viewport.pixels(k);
    for (let n = first; n < end; n++, out += 4) {
      const [i, j] = along === 0 ? [n, through[1]] : [through[0], n];
      const grey = pixels ? Math.min(((pixels[label.indexOf(i, j, 0)] - lower) / (upper - lower)) * 255, 255) : 0;
      const structure = state.overlay && state.scan.structures[label.voxels[label.indexOf(i, j, k)] - 1];
      for (let c = 0; c < 3; c++) {
        image.data[out + c] = structure ? grey + (structure.colour[c] - grey) * state.opacity : grey;
      }
      image.data[out + 3] = 255;
    }
  }
  return image;
}

function plane(viewport, { name, along }) {
  const canvas = h('canvas', { className: 'bi-plane', role: 'img', label: name });
  const source = h('canvas');
  let sliceAt;

  canvas.onclick = event => sliceAt && viewport.goTo(sliceAt(event.offsetY));
  function draw(through) {
    const image = picture(viewport, along, through);
    Object.assign(source, { width: image.width, height: image.height }).getContext('2d').putImageData(image, 0, 0);
    const [boxWidth, boxHeight] = [canvas.clientWidth, canvas.clientHeight];
    const [wide, tall] = [image.width * viewport.spacing[along], image.height * viewport.spacing[2]];
    const scale = Math.min(boxWidth / wide, boxHeight / tall);
    const [x, y] = [(boxWidth - wide * scale) / 2, (boxHeight - tall * scale) / 2];
    const [sliceHeight, top] = [viewport.spacing[2] * scale, extentOf(viewport, 2)[1]];
    sliceAt = offset => top - 1 - Math.floor((offset - y) / sliceHeight);

    Object.assign(canvas, { width: boxWidth * devicePixelRatio, height: boxHeight * devicePixelRatio });
    const context = canvas.getContext('2d');
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(source, x, y, wide * scale, tall * scale);
    context.fillStyle = '#5acce6';
    context.fillRect(0, y + (top - state.slice - 0.5) * sliceHeight, boxWidth, 1);
    context.font = '11px Inter, sans-serif';
    context.fillText(name, 4, 12);
  }
  return { canvas, draw };
}

/** Returns the two canvases, and a function to call when more of the scan has arrived. */
export function otherPlanes(viewport) {
  const planes = PLANES.map(each => plane(viewport, each));
  let through, timer;

  function draw() {
    timer = null;
    if (!shownLabel()) return;
    const point = state.cursor ?? through ?? state.scan.box.map(([start, stop]) => (start + stop) / 2);
    through = [0, 1].map(axis => Math.min(Math.max(Math.round(point[axis]), 0), state.scan.shape[axis] - 1));
    for (const each of planes) each.draw(through);
  }

  const redraw = () => (timer ??= setTimeout(draw, 60));
  watch(['scan'], () => (through = null));
  watch(['label', 'viewing', 'slice', 'cursor', 'overlay', 'opacity'], redraw);
  return { canvases: planes.map(each => each.canvas), redraw };
}

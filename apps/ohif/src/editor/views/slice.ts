// One slice of a volume, along any axis: its greys as a picture, and its structures as paths.

import { type Axis, IN_PLANE, inPlane, type Pair, type Vector } from '../geometry.ts';

const MARGIN_MM = 14;

/** Where a slice's pixels lie in a volume's array. */
function layout(shape: Vector, axis: Axis, slice: number) {
  const strides = [1, shape[0], shape[0] * shape[1]];
  const [u, v] = IN_PLANE[axis];
  return { columns: shape[u], rows: shape[v], first: slice * strides[axis], across: strides[u], down: strides[v] };
}

export function picture(greys: Uint16Array, shape: Vector, axis: Axis, slice: number, [black, white]: Pair) {
  const { columns, rows, first, across, down } = layout(shape, axis, slice);
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  const scale = 255 / (white - black || 1);
  for (let j = 0, out = 0; j < rows; j++) {
    for (let i = 0, at = first + j * down; i < columns; i++, at += across) {
      const grey = (greys[at] - black) * scale;
      pixels[out++] = 0xff000000 | (0x010101 * (grey < 0 ? 0 : grey > 255 ? 255 : grey | 0));
    }
  }
  return image;
}

/** From a slice's pixel indices to an element's CSS pixels. Unzoomed, the box fills the element. */
export function framing(element: Element, box: Pair[], spacings: Vector, axis: Axis, centre: Pair, zoom: number) {
  const { clientWidth, clientHeight } = element;
  const [wide, tall] = IN_PLANE[axis].map(n => (box[n][1] - box[n][0]) * spacings[n] + 2 * MARGIN_MM);
  const perMm = Math.min(clientWidth / wide, clientHeight / tall) * zoom;
  const [across, down] = inPlane(axis, spacings);
  return new DOMMatrix()
    .translate(clientWidth / 2, clientHeight / 2)
    .scale(perMm * across, perMm * down * (axis === 2 ? 1 : -1))
    .translate(-centre[0], -centre[1]);
}

export function drawSlice(context: CanvasRenderingContext2D, transform: DOMMatrix, pixels: HTMLCanvasElement) {
  context.save();
  context.setTransform(context.getTransform().multiply(transform));
  context.drawImage(pixels, -0.5, -0.5);
  context.restore();
}

export interface Traced {
  area: Path2D;
  edge: Path2D;
}

/** The voxels of each of the four structures, as filled rows and as the edges around them. */
export function trace(voxels: Uint8Array, shape: Vector, axis: Axis, slice: number): Traced[] {
  const { columns, rows, first, across, down } = layout(shape, axis, slice);
  const paths = Array.from({ length: 4 }, () => ({ area: new Path2D(), edge: new Path2D() }));
  const side = (edge: Path2D, x: number, y: number, dx: number, dy: number) => {
    edge.moveTo(x - 0.5, y - 0.5);
    edge.lineTo(x - 0.5 + dx, y - 0.5 + dy);
  };
  for (let j = 0; j < rows; j++) {
    for (let i = 0, start = 0, at = first + j * down; i < columns; i++, at += across) {
      const value = voxels[at];
      if (!value) continue;
      const { area, edge } = paths[value - 1];
      if (j === 0 || voxels[at - down] !== value) side(edge, i, j, 1, 0);
      if (j === rows - 1 || voxels[at + down] !== value) side(edge, i, j + 1, 1, 0);
      if (i === 0 || voxels[at - across] !== value) {
        side(edge, i, j, 0, 1);
        start = i;
      }
      if (i === columns - 1 || voxels[at + across] !== value) {
        side(edge, i + 1, j, 0, 1);
        area.rect(start - 0.5, j - 0.5, i - start + 1, 1);
      }
    }
  }
  return paths;
}

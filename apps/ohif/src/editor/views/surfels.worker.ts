import { type Packed, surfelsOf } from './surfels.ts';

self.onmessage = ({ data }: MessageEvent<Packed>) => {
  const surfels = surfelsOf(data);
  postMessage(surfels, { transfer: [surfels.points.buffer] });
};

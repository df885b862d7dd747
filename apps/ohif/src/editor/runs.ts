// Run-length encoding, as the server has it: a run is its length times 8, plus its value.

export const runsIn = (base64: string) => new Uint32Array(Uint8Array.fromBase64(base64).buffer);

export function runsOf(voxels: Uint8Array) {
  const words = new Uint32Array(voxels.buffer, 0, voxels.length >> 2);
  const runs = [];
  for (let start = 0, end = 0; start < voxels.length; start = end) {
    const value = voxels[start];
    while (end < voxels.length && voxels[end] === value) {
      end++;
      if (value || end & 3) continue;
      // Most of a label is background, which is passed over four voxels at a time.
      let word = end >> 2;
      while (word < words.length && words[word] === 0) word++;
      end = word << 2;
    }
    runs.push((end - start) * 8 + value);
  }
  return Uint32Array.from(runs);
}

export const inBase64 = (runs: Uint32Array) => new Uint8Array(runs.buffer).toBase64();

export function voxelsOf(runs: Uint32Array, size: number) {
  const voxels = new Uint8Array(size);
  let at = 0;
  for (const run of runs) {
    if (run & 7) voxels.fill(run & 7, at, at + (run >>> 3));
    at += run >>> 3;
  }
  return voxels;
}

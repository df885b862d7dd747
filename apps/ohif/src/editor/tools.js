// The tools that the server works out. Each is one undo step.

import { call } from '../common/api.js';
import { runsOf, toBase64 } from './label.js';
import { state } from './state.js';

export const BRUSHES = ['Brush', 'Eraser', 'Lasso'];
/** Those that are aimed with the pointer: their name on the server, and how to use them. */
export const AIMED = {
  Push: ['click', 'Click or scribble in the middle of an error. With Alt: this is not that structure.'],
  'Close gap': ['close', "Click where a cavity's edge has no wall."],
  Island: ['island', 'Click on a stray piece to remove it.'],
  Cut: ['cut', 'Drag right across a valve or a vein.'],
};

export const isCavity = value => value > 2;

/** Ask what a tool would change. `steps` are the strokes that it should carry on. */
export function changesBy(tool, steps = [], options = {}) {
  const { label, scan, structure, wallsFollow, tilt } = state;
  const packed = voxels => toBase64(runsOf(voxels));
  return call('PUT', `/api/tools/${tool}`, { scan: scan.id }, {
    label: packed(label.voxels),
    drawn: packed(label.painted),
    before: packed(label.without(steps)),
    structure,
    walls_follow: wallsFollow,
    tilt_degrees: tilt,
    ...options,
  });
}

// What the editor shows. Parts of the page subscribe, and are told after every change.

import type { Anatomy, BesideMessage, OpenedMessage, Plane, Routes, Structure } from '../common/schema';
import type { Axis, Grid, Pair, Vector } from './geometry.ts';
import type { Greys } from './greys.ts';
import type { Label } from './label.ts';
import type { PointerTool } from './tools.ts';

export type MapName = Routes['GET /api/overlay']['query']['name'];
export type ViewName = 'Axial' | 'Coronal' | 'Sagittal' | '3D' | 'Beside';

/** One open scan. `label` and `greys` change in place, and are announced by the keys `edits` and `pixels`. */
export interface Open {
  scan: OpenedMessage;
  grid: Grid;
  label: Label;
  greys: Greys;
  /** It is a second reading that has been submitted. */
  isFinal?: boolean;
}

/** Another scan of the patient. */
export interface Beside {
  scan: BesideMessage;
  grid: Grid;
  greys: Greys;
  voxels: Uint8Array;
}

export interface Earlier {
  title: string;
  label: Label;
  canRestore: boolean;
}

/** A valve, or the end of a vein. */
export interface Handle {
  kind: 'openings' | 'ends';
  name: keyof NonNullable<Anatomy['openings']>;
  plane: Plane;
}

export const state = {
  open: null as Open | null,
  beside: null as Beside | null,
  edits: 0,
  pixels: 0,
  /** The voxel where the three planes cross. */
  at: [0, 0, 0] as Vector,
  /** The view that the pointer was last in, to which keys go. */
  active: 'Axial' as ViewName,
  large: null as ViewName | null,
  cursor: null as { axis: Axis; point: Pair } | null,
  /** Of the lasso, scribble or cut being drawn. */
  outline: [] as Pair[],
  /** Shown in place of the label. */
  viewing: null as Earlier | null,
  /** Shown as an outline over the label. */
  compared: null as Earlier | null,
  /** Enhancement or uncertainty, in levels from 0 to 2. */
  map: null as { name: MapName; levels: Uint8Array } | null,
  /** The openings as the server found them, until a person moves one. */
  found: null as Anatomy | null,
  dragged: null as Handle | null,
  /** The opening that the next click adds. */
  adding: null as Handle['name'] | null,
  busy: true,
  status: 'Loading…',
  notes: [] as string[],

  structure: 1 as Structure,
  tool: 'Brush' as PointerTool,
  radius: 1.25, // millimetres
  wallsFollow: true,
  sparesCavities: false, // when painting a wall
  keepsToBrightness: false,
  tilt: 0, // of a cut, in degrees
  wallMm: 3,
  /** The greys shown as black and as white. */
  window: [0, 1] as Pair,
  overlay: true,
  filled: true,
  opacity: 0.35,
};

export type State = typeof state;
export type Key = keyof State;

const subscribers: { keys: Key[]; redraw(): void }[] = [];

/** Call `redraw` now, and whenever one of the keys is updated. */
export function watch(keys: Key[], redraw: () => void) {
  subscribers.push({ keys, redraw });
  redraw();
}

export function update(change: Partial<State>) {
  Object.assign(state, change);
  for (const { keys, redraw } of subscribers) if (keys.some(key => key in change)) redraw();
}

export const announce = (key: 'edits' | 'pixels') => update({ [key]: state[key] + 1 });

/** Move the crosshairs to the voxel nearest a point. */
export const goTo = (indices: Vector) => state.open && update({ at: state.open.grid.nearestVoxel(indices) });

export const shownLabel = () => state.viewing?.label ?? state.open?.label;

/** The scan, unless it is final or busy, an earlier version is shown, or the person has yet to choose between their edits and a newer revision. */
export function editable() {
  const { open, busy, viewing } = state;
  return open && !open.isFinal && !busy && !viewing && !open.scan.others.some(other => other.is_stale) ? open : null;
}

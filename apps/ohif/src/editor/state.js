// What the editor shows. Parts of the page subscribe, and are told after every change.

export const state = {
  scan: null, // the server's description of the open scan
  label: null,
  slice: 0, // the one on screen, which may be behind the one asked for
  cursor: null, // [i, j] under the pointer
  outline: [], // of the lasso, scribble or cut being drawn
  viewing: null, // {label, title} of an earlier revision, shown in place of the label
  busy: true,
  status: 'Loading…',
  notes: [],

  structure: 1,
  tool: 'Brush',
  radius: 1.25, // millimetres
  wallsFollow: true,
  sparesCavities: false, // when painting a wall
  tilt: 0, // of a cut, in degrees
  overlay: true,
  filled: true,
  opacity: 0.35,
};

const subscribers = [];

/** Call `redraw` now, and whenever one of the keys is updated. */
export function watch(keys, redraw) {
  subscribers.push({ keys, redraw });
  redraw();
}

export function update(change) {
  Object.assign(state, change);
  for (const { keys, redraw } of subscribers) if (keys.some(key => key in change)) redraw();
}

export const shownLabel = () => state.viewing?.label ?? state.label;
export const canEdit = () => state.label !== null && !state.busy && !state.viewing && !mustChoose();
/** The person has edits that began before the newest revision, and has yet to say which stands. */
const mustChoose = () => state.scan.others.some(other => other.is_stale);

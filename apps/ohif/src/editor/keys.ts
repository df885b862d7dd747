// The keyboard: one table serves both the handler and the list on the page.

import { h } from '../common/dom.ts';
import type { Structure } from '../common/schema';
import { clamp } from './geometry.ts';
import type { Session } from './session.ts';
import { goTo, state, update } from './state.ts';
import { BRUSHES, VIEW_TOOLS } from './tools.ts';
import type { Views } from './views/views.ts';

export const RADII_MM = [0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 6, 8, 12];

const MODIFIER = /Mac|iP/.test(navigator.platform) ? 'Cmd' : 'Ctrl';

/** The action is told which of the keys it was. */
type Binding = [shown: string, what: string, keys?: string[], action?: (which: number) => unknown];

function toUncertain() {
  const { pin, uncertain_slice: slice } = state.open?.scan ?? {};
  if (pin) goTo(pin.place);
  else if (slice != null) goTo([state.at[0], state.at[1], slice]);
}

export function bindings(session: Session, views: Views): Binding[] {
  const resize = (steps: number) =>
    update({ radius: RADII_MM[RADII_MM.indexOf(state.radius) + steps] ?? state.radius });
  const fade = (by: number) => update({ opacity: clamp(state.opacity + by, 0.05, 1) });
  return [
    ['1 – 4', 'Structure', ['1', '2', '3', '4'], n => update({ structure: (n + 1) as Structure })],
    ['B E L', 'Brush, eraser, lasso', ['b', 'e', 'l'], n => update({ tool: BRUSHES[n] })],
    ['G H', 'Push, openings', ['g', 'h'], n => update({ tool: n ? 'Openings' : 'Push' })],
    ['F', 'Refine', ['f'], () => session.useTool('refine')],
    ['J', 'Next problem', ['j'], session.nextProblem],
    ['M', 'This view large, or all', ['m'], () => update({ large: state.large ? null : state.active })],
    ['Shift', 'Move the crosshairs'],
    ['Alt', 'Erase while held'],
    ['[ ]', 'Brush size', ['[', ']'], n => resize(n ? 1 : -1)],
    ['↑ ↓', 'Slice (or scroll)', ['arrowup', 'arrowdown'], n => views.active.step(n ? -1 : 1)],
    ['D', 'Comment, or doubt', ['d'], toUncertain],
    ['+ −', 'Zoom (or pinch)', ['-', '+', '='], n => views.active.zoom(n ? 1.2 : 1 / 1.2)],
    ['X P C', 'Crosshairs, pan, contrast', ['x', 'p', 'c'], n => update({ tool: VIEW_TOOLS[n] })],
    ['R', 'Reset the views', ['r'], () => views.reset()],
    ['V O', 'Overlay, outline', ['v', 'o'], n => update(n ? { filled: !state.filled } : { overlay: !state.overlay })],
    [', .', 'Opacity', [',', '.'], n => fade(n ? 0.1 : -0.1)],
    [`${MODIFIER} Z`, 'Undo', ['mod z'], session.undo],
    [`${MODIFIER} Shift Z`, 'Redo', ['mod shift z', 'mod y'], session.redo],
    [`${MODIFIER} S`, 'Submit', ['mod s'], session.submit],
    [`${MODIFIER} Enter`, 'Submit and next', ['mod enter'], session.submitAndNext],
    ['N', 'Skip', ['n'], session.skip],
  ];
}

export function listen(table: Binding[]) {
  addEventListener('keydown', event => {
    const isTyping = event.target instanceof Element && event.target.matches('input:not([type=range]), select');
    if (!state.open || isTyping) return;
    // AltGr, which some keyboards need for [ and ], is reported as Ctrl and Alt.
    const held = (event.ctrlKey && !event.altKey) || event.metaKey;
    const key = `${held ? 'mod ' : ''}${held && event.shiftKey ? 'shift ' : ''}${event.key.toLowerCase()}`;
    for (const [, , keys = [], action] of table) {
      if (!keys.includes(key)) continue;
      event.preventDefault();
      action?.(keys.indexOf(key));
    }
  });
}

export const listOf = (table: Binding[]) =>
  h(
    'dl',
    { className: 'bi-keys' },
    table.map(([shown, what]) => [h('dt', {}, h('kbd', {}, shown)), h('dd', {}, what)]),
  );

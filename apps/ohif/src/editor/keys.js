// The keyboard: one table serves both the handler and the list on the page.

import { h } from '../common/dom.js';
import { state, update } from './state.js';
import { BRUSHES } from './tools.js';

export const RADII_MM = [0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 6, 8, 12];

const MODIFIER = /Mac|iP/.test(navigator.platform) ? 'Cmd' : 'Ctrl';

function bindings(session) {
  const { viewport } = session;
  const resize = steps => update({ radius: RADII_MM[RADII_MM.indexOf(state.radius) + steps] ?? state.radius });
  const fade = by => update({ opacity: Math.min(Math.max(state.opacity + by, 0.05), 1) });
  const toUncertain = () => state.scan.uncertain_slice !== null && viewport.goTo(state.scan.uncertain_slice);
  // What is shown, what it does, the keys, and the action, which is told which of them it was.
  return [
    ['1 – 4', 'Structure', ['1', '2', '3', '4'], n => update({ structure: n + 1 })],
    ['B E L', 'Brush, eraser, lasso', ['b', 'e', 'l'], n => update({ tool: BRUSHES[n] })],
    ['G', 'Push', ['g'], () => update({ tool: 'Push' })],
    ['F', 'Refine', ['f'], () => session.useTool('refine')],
    ['Alt', 'Erase while held', []],
    ['[ ]', 'Brush size', ['[', ']'], n => resize(n ? 1 : -1)],
    ['↑ ↓', 'Slice (or scroll)', ['arrowup', 'arrowdown'], n => viewport.step(n ? -1 : 1)],
    ['D', 'Most uncertain slice', ['d'], toUncertain],
    ['+ −', 'Zoom (or pinch)', ['-', '+', '='], n => viewport.zoom(n ? 1.2 : 1 / 1.2)],
    ['P C', 'Pan, contrast', ['p', 'c'], n => update({ tool: n ? 'Contrast' : 'Pan' })],
    ['R', 'Reset the view', ['r'], () => viewport.reset()],
    ['V', 'Overlay on, off', ['v'], () => update({ overlay: !state.overlay })],
    ['O', 'Outline or fill', ['o'], () => update({ filled: !state.filled })],
    [', .', 'Opacity', [',', '.'], n => fade(n ? 0.1 : -0.1)],
    [`${MODIFIER} Z`, 'Undo', ['mod z'], session.undo],
    [`${MODIFIER} Shift Z`, 'Redo', ['mod shift z', 'mod y'], session.redo],
    [`${MODIFIER} S`, 'Submit', ['mod s'], session.submit],
    [`${MODIFIER} Enter`, 'Submit and next', ['mod enter'], session.submitAndNext],
    ['N', 'Skip', ['n'], session.skip],
  ];
}

/** Start listening, and return the list of keys. */
export function attachKeys(session) {
  const table = bindings(session);
  addEventListener('keydown', event => {
    if (!state.label || event.target.matches?.('input:not([type=range]), select')) return;
    // AltGr, which some keyboards need for [ and ], is reported as Ctrl and Alt.
    const held = (event.ctrlKey && !event.altKey) || event.metaKey;
    const key = `${held ? 'mod ' : ''}${held && event.shiftKey ? 'shift ' : ''}${event.key.toLowerCase()}`;
    for (const [, , keys, action] of table.filter(row => row[2].includes(key))) {
      event.preventDefault();
      action(keys.indexOf(key));
    }
  });
  return h('dl', { className: 'bi-keys' }, table.map(([shown, what]) => [h('dt', {}, h('kbd', {}, shown)), h('dd', {}, what)]));
}

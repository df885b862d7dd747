// The two side panels.

import { url } from '../common/api.js';
import { button, fill, h, when } from '../common/dom.js';
import { trainingControls } from '../common/training.js';
import { attachKeys, RADII_MM } from './keys.js';
import { canEdit, state, update, watch } from './state.js';
import { AIMED, BRUSHES } from './tools.js';

const VIEW_TOOLS = ['Pan', 'Contrast'];

const section = (title, ...children) => h('section', { className: 'bi-stack' }, title && h('h2', {}, title), ...children);
const row = (...children) => h('div', { className: 'bi-row bi-even' }, ...children);

/** An element whose children are made again whenever one of the keys changes. */
function live(keys, properties, children) {
  const element = h('div', properties);
  watch(keys, () => fill(element, children()));
  return element;
}

function choice(text, key, value) {
  const element = button(text, () => update({ [key]: value }));
  watch([key], () => (element.ariaPressed = state[key] === value));
  return element;
}

function toggle(text, key, pressedWhen) {
  const element = button(text, () => update({ [key]: !state[key] }));
  watch([key], () => (element.ariaPressed = state[key] === pressedWhen));
  return element;
}

function action(text, onclick, isEnabled, className = '') {
  const element = button(text, onclick, { className });
  watch(['busy', 'label', 'viewing', 'scan'], () => (element.disabled = !isEnabled()));
  return element;
}

function slider(name, key, values, describe) {
  const input = h('input', { type: 'range', max: values.length - 1, label: name });
  const shown = h('span', { className: 'bi-muted' });
  input.oninput = () => update({ [key]: values[input.value] });
  watch([key], () => {
    input.value = values.findIndex(value => value > state[key] - 0.01);
    fill(shown, describe(state[key]));
  });
  return h('div', { className: 'bi-slider' }, name, input, shown);
}

function structures() {
  const element = h('div', { className: 'bi-pairs' });
  watch(['scan'], () => {
    if (!state.scan || element.children.length) return;
    const swatch = colour => h('span', { className: 'bi-swatch', style: `background: rgb(${colour})` });
    fill(element, state.scan.structures.map(({ value, name, colour }) => choice([swatch(colour), name], 'structure', value)));
  });
  return element;
}

function unsubmitted(session, edits, newest) {
  const since = edits.is_stale && ` Since then, ${newest.author} has submitted revision ${newest.number}. Look at both, and choose.`;
  return h(
    'div',
    { className: 'bi-stack' },
    h('p', { className: 'bi-note', role: 'alert' }, `You have unsubmitted edits of ${when(edits.saved)} (${edits.source}).`, since),
    row(
      button('View mine', () => session.viewWork('your earlier edits', edits.work, false)),
      button('Go on with mine', () => session.goOnWith(edits)),
      button('Drop mine', () => session.drop(edits))
    )
  );
}

function heading(session) {
  return live(['scan', 'status', 'notes'], { className: 'bi-stack' }, () => {
    const newest = state.scan?.revisions.at(-1);
    return [
      state.scan && h('p', {}, h('span', { className: 'bi-title' }, state.scan.id), h('br'), h('span', { className: 'bi-muted' }, `${state.scan.site} · ${state.scan.source} · You are ${state.scan.user}`)),
      state.scan?.others.map(edits => unsubmitted(session, edits, newest)),
      state.notes.map(note => h('p', { className: 'bi-note', role: 'alert' }, note)),
      newest?.needs_confirmation && button('The label is right', () => session.confirm(newest)),
    ];
  });
}

function finishing(session) {
  const reason = h('input', { required: true, maxLength: 500, placeholder: 'Why? E.g. motion', label: 'Reason', className: 'bi-grow' });
  const form = h('form', { className: 'bi-row', hidden: true }, reason, h('button', {}, 'Set aside and next'));
  form.onsubmit = event => {
    event.preventDefault();
    session.setAside(reason.value);
    form.reset();
    form.hidden = true;
  };
  const ask = () => (form.hidden = !form.hidden) || reason.focus();
  const isOpen = () => state.label && !state.busy;
  return section(
    null,
    row(action('Submit and next', session.submitAndNext, canEdit, 'bi-primary'), action('Submit', session.submit, canEdit)),
    row(action('Skip', session.skip, isOpen), action('Set aside', ask, isOpen)),
    form,
    live(['status'], { className: 'bi-muted', role: 'status', id: 'status' }, () => state.status)
  );
}

function revisions(session) {
  return live(['scan', 'viewing'], { className: 'bi-stack' }, () => {
    if (state.viewing) {
      return [`Viewing ${state.viewing.title}`, row(state.viewing.canRestore && button('Restore', session.restore), button('Back to editing', session.stopViewing))];
    }
    const options = (state.scan?.revisions ?? []).toReversed().map(({ number, author, created }) =>
      h('option', { value: number }, `Revision ${number}, ${author}, ${when(created)}`)
    );
    const list = h('select', { label: 'Earlier versions' }, h('option', { disabled: true, selected: true }, 'View an earlier version…'), options, h('option', { value: '' }, "The model's draft"));
    list.onchange = () => session.view(list.value ? `revision ${list.value}` : "the model's draft", list.value || null);
    return list;
  });
}

function helpers(session) {
  const tilts = Array.from({ length: 37 }, (_, n) => n * 5 - 90);
  const tilt = slider('Tilt', 'tilt', tilts, degrees => `${degrees}°`);
  watch(['tool'], () => (tilt.hidden = state.tool !== 'Cut'));
  const once = (text, tool, title) => Object.assign(action(text, () => session.useTool(tool), canEdit), { title });
  return section(
    'In 3D',
    row(Object.keys(AIMED).map(tool => choice(tool, 'tool', tool))),
    live(['tool'], { className: 'bi-muted bi-hint' }, () => AIMED[state.tool]?.[1]),
    tilt,
    row(
      once('Refine', 'refine', 'Move the other slices as you moved the corrected ones'),
      once('Interpolate', 'interpolate', 'Replace the slices between two corrected ones with a blend of both')
    )
  );
}

function volumes() {
  const element = h('div', { className: 'bi-pairs bi-muted', id: 'volumes' });
  let timer;
  function count() {
    if (!state.label) return;
    const counts = [0, 0, 0, 0, 0];
    for (const run of state.label.toRuns()) counts[run & 7] += run >>> 3;
    const { structures, voxel_ml, id } = state.scan;
    const title = 'Of the label as last submitted, or of the draft';
    fill(
      element,
      structures.map(({ name, value }) => h('span', {}, `${name} ${(counts[value] * voxel_ml).toFixed(0)} ml`)),
      h('a', { href: url('/api/report', { scan: id }), target: '_blank', title }, 'Report')
    );
  }
  watch(['label'], () => {
    clearTimeout(timer);
    timer = setTimeout(count, 200);
  });
  return element;
}

export function toolsPanel(session) {
  const opacities = Array.from({ length: 20 }, (_, n) => (n + 1) / 20);
  return [
    heading(session),
    finishing(session),
    section(
      'Draw',
      structures(),
      row(BRUSHES.map(tool => choice(tool, 'tool', tool))),
      slider('Size', 'radius', RADII_MM, radius => `${2 * radius} mm`),
      row(toggle('Wall follows', 'wallsFollow', true), toggle('Spare cavities', 'sparesCavities', true)),
      row(
        action('Undo', session.undo, () => canEdit() && state.label.canUndo),
        action('Redo', session.redo, () => canEdit() && state.label.canRedo)
      )
    ),
    helpers(session),
    section(
      'View',
      row(toggle('Overlay', 'overlay', true), toggle('Outline', 'filled', false), VIEW_TOOLS.map(tool => choice(tool, 'tool', tool))),
      slider('Opacity', 'opacity', opacities, opacity => `${Math.round(opacity * 100)}%`),
      revisions(session)
    ),
  ];
}

export function orientationPanel(session) {
  return [section(null, session.planes.canvases, volumes()), section('Model', trainingControls()), section('Keys', attachKeys(session))];
}

// The two side panels.

import { button, fill, h, when } from '../common/dom.js';
import { trainingControls } from '../common/training.js';
import { attachKeys, RADII_MM } from './keys.js';
import { canEdit, state, update, watch } from './state.js';

const TOOLS = ['Brush', 'Eraser', 'Lasso'];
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
  watch(['busy', 'label', 'viewing'], () => (element.disabled = !isEnabled()));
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

function heading(session) {
  return live(['scan', 'status', 'notes'], { className: 'bi-stack' }, () => {
    const newest = state.scan?.revisions.at(-1);
    return [
      state.scan && h('p', {}, h('span', { className: 'bi-title' }, state.scan.id), h('br'), h('span', { className: 'bi-muted' }, `${state.scan.site} · ${state.scan.source}`)),
      state.notes.map(note => h('p', { className: 'bi-note', role: 'alert' }, note)),
      newest?.flag && !newest.confirmed && button('The label is right', () => session.confirm(newest)),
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
      return [`Viewing ${state.viewing.title}`, row(button('Restore', session.restore), button('Back to editing', session.stopViewing))];
    }
    const options = (state.scan?.revisions ?? []).toReversed().map(({ number, author, created }) =>
      h('option', { value: number }, `Revision ${number}, ${author}, ${when(created)}`)
    );
    const list = h('select', { label: 'Earlier versions' }, h('option', { disabled: true, selected: true }, 'View an earlier version…'), options, h('option', { value: '' }, "The model's draft"));
    list.onchange = () => session.view(list.value ? `revision ${list.value}` : "the model's draft", list.value || null);
    return list;
  });
}

export function toolsPanel(session) {
  const opacities = Array.from({ length: 20 }, (_, n) => (n + 1) / 20);
  return [
    heading(session),
    section(
      'Draw',
      structures(),
      row(TOOLS.map(tool => choice(tool, 'tool', tool))),
      slider('Size', 'radius', RADII_MM, radius => `${2 * radius} mm`),
      row(
        action('Undo', session.undo, () => canEdit() && state.label.canUndo),
        action('Redo', session.redo, () => canEdit() && state.label.canRedo)
      )
    ),
    section(
      'View',
      row(toggle('Overlay', 'overlay', true), toggle('Outline', 'filled', false), VIEW_TOOLS.map(tool => choice(tool, 'tool', tool))),
      slider('Opacity', 'opacity', opacities, opacity => `${Math.round(opacity * 100)}%`),
      revisions(session)
    ),
    finishing(session),
    section('Model', trainingControls()),
  ];
}

export function orientationPanel(session) {
  return [section(null, session.planes.canvases), section('Keys', attachKeys(session))];
}

// The two side panels.

import { url } from '../common/api.ts';
import { button, type Child, fill, h, note, when } from '../common/dom.ts';
import type { RevisionMessage, Structure, UnsubmittedMessage } from '../common/schema';
import { trainingControls } from '../common/training.ts';
import { action, choice, live, row, section, slider, toggle } from './controls.ts';
import { RADII_MM } from './keys.ts';
import { handles, NAMES, titleOf } from './openings.ts';
import type { Session } from './session.ts';
import { editable, type MapName, state, update, watch } from './state.ts';
import { BRUSHES, HINTS, type PointerTool, type ServerTool, VIEW_TOOLS } from './tools.ts';

const steps = (length: number, first: number, step: number) => Array.from({ length }, (_, n) => first + n * step);
const tools = (...names: readonly PointerTool[]) => names.map(tool => choice(tool, 'tool', tool));
const isIdle = () => state.open && !state.busy;

function structures() {
  const element = h('div', { className: 'bi-pairs' });
  watch(['open'], () => {
    if (!state.open || element.children.length) return;
    const buttons = state.open.scan.structures.map(({ value, name, colour }) => {
      const swatch = h('span', { className: 'bi-swatch', style: `background: rgb(${colour})` });
      return choice([swatch, name], 'structure', value as Structure);
    });
    fill(element, buttons);
  });
  return element;
}

function unsubmitted(session: Session, edits: UnsubmittedMessage, newest?: RevisionMessage) {
  const since =
    edits.is_stale &&
    ` Since then, ${newest?.author} has submitted revision ${newest?.number}. Look at both, and choose.`;
  return h(
    'div',
    { className: 'bi-stack' },
    note(`You have unsubmitted edits of ${when(edits.saved)} (${edits.source}).`, since),
    row(
      button('View mine', () => session.viewWork('your earlier edits', edits.work, false)),
      button('Go on with mine', () => session.goOnWith(edits)),
    ),
    button('Drop mine', () => session.drop(edits)),
  );
}

function heading(session: Session) {
  return live(['open', 'busy', 'notes'], { className: 'bi-stack' }, () => {
    const notes = state.notes.map(text => note(text));
    if (!state.open) return notes;
    const { id, site, source, user, others, revisions, is_blind } = state.open.scan;
    const newest = revisions.at(-1);
    return [
      h(
        'div',
        {},
        h('p', { className: 'bi-title' }, id),
        h(
          'p',
          { className: 'bi-muted', id: 'source' },
          `${site} · ${is_blind ? 'Blind · ' : ''}${source} · You are ${user}`,
        ),
      ),
      others.map(edits => unsubmitted(session, edits, newest)),
      notes,
      newest?.needs_confirmation && button('The label is right', () => session.confirm(newest)),
    ];
  });
}

function finishing(session: Session) {
  const reason = h('input', {
    required: true,
    maxLength: 500,
    placeholder: 'Why? E.g. motion',
    ariaLabel: 'Reason',
    className: 'bi-grow',
  });
  const form = h('form', { className: 'bi-row', hidden: true }, reason, h('button', {}, 'Set aside and next'));
  form.onsubmit = event => {
    event.preventDefault();
    void session.setAside(reason.value);
    form.reset();
    form.hidden = true;
  };
  function ask() {
    form.hidden = !form.hidden;
    reason.focus();
  }
  return section(
    null,
    row(
      action('Submit and next', session.submitAndNext, editable, { className: 'bi-primary' }),
      action('Submit', session.submit, editable),
    ),
    row(action('Skip', session.skip, isIdle), action('Set aside', ask, isIdle)),
    form,
    live(['status'], { className: 'bi-muted', role: 'status', id: 'status' }, () => state.status),
  );
}

function revisions(session: Session) {
  return live(['open', 'viewing', 'compared'], { className: 'bi-stack' }, () => {
    const { viewing, compared, open } = state;
    if (open?.scan.is_blind) return null;
    if (viewing) {
      return [
        `Viewing ${viewing.title}`,
        row(viewing.canRestore && button('Restore', session.restore), button('Keep as outline', session.compare)),
        button('Back to editing', session.stopViewing),
      ];
    }
    const options = (open?.scan.revisions ?? [])
      .toReversed()
      .map(({ number, author, created }) =>
        h('option', { value: String(number) }, `Revision ${number}, ${author}, ${when(created)}`),
      );
    const list = h(
      'select',
      { ariaLabel: 'Earlier versions' },
      h('option', { disabled: true, selected: true }, 'View an earlier version…'),
      options,
      h('option', { value: '' }, "The model's draft"),
    );
    list.onchange = () => {
      const { value } = list;
      list.selectedIndex = 0;
      list.blur();
      return value ? session.view(`revision ${value}`, Number(value)) : session.view("the model's draft");
    };
    return [list, compared && button(`Hide ${compared.title}`, () => update({ compared: null }))];
  });
}

function mapButton(session: Session, text: string, name: MapName) {
  const element = action(
    text,
    () => session.toggleMap(name),
    () => isIdle() && !state.open?.scan.is_blind,
  );
  watch(['map'], () => {
    element.ariaPressed = String(state.map?.name === name);
  });
  return element;
}

function visits(session: Session) {
  return live(['open', 'beside'], { className: 'bi-stack bi-hint' }, () => {
    if (state.beside) return button('Back to 3D', () => session.showBeside());
    return state.open?.scan.visits.map(({ id, details }) => {
      const title = Object.entries(details)
        .map(entry => entry.join(': '))
        .join(', ');
      return button(`Show ${id} beside`, () => session.showBeside(id), { title, className: 'bi-clipped' });
    });
  });
}

function adding() {
  return live(['tool', 'found', 'edits', 'adding'], { className: 'bi-stack bi-hint' }, () => {
    if (state.tool !== 'Openings' || !state.found) return null;
    if (state.adding) {
      return [
        `Click in the blood, where the ${titleOf(state.adding)} should end.`,
        button('Cancel', () => update({ adding: null })),
      ];
    }
    const lacking = NAMES.filter(name => !handles().some(handle => handle.name === name));
    const list = h(
      'select',
      { ariaLabel: 'Add an opening' },
      h('option', {}, 'Add an opening…'),
      lacking.map(name => h('option', {}, titleOf(name))),
    );
    list.onchange = () => update({ adding: lacking[list.selectedIndex - 1] });
    return lacking.length > 0 && list;
  });
}

function helpers(session: Session) {
  const tilt = slider('Tilt', 'tilt', steps(37, -90, 5), degrees => `${degrees}°`);
  watch(['tool'], () => {
    tilt.hidden = state.tool !== 'Cut';
  });
  const once = (text: string, tool: ServerTool, title: string) =>
    action(text, () => session.useTool(tool), editable, { title });
  return section(
    'In 3D',
    row(action('Next problem', session.nextProblem, editable), tools('Openings')),
    row(tools('Push', 'Close gap', 'Island', 'Cut')),
    live(['tool'], { className: 'bi-muted bi-hint' }, () => HINTS[state.tool]),
    tilt,
    adding(),
    row(
      once('Refine', 'refine', 'Move the other slices as you moved the corrected ones'),
      once('Interpolate', 'interpolate', 'Replace the slices between two corrected ones with a blend of both'),
    ),
    row(
      once('Smooth', 'smooth', "Smooth the selected atrium's cavity"),
      once('Rebuild wall', 'rebuild', "Draw the selected atrium's wall again, this thick, and open where it is open"),
    ),
    slider('Wall', 'wallMm', steps(11, 1, 0.5), mm => `${mm} mm`),
  );
}

function volumes() {
  const element = h('div', { className: 'bi-pairs bi-muted', id: 'volumes' });
  let timer: ReturnType<typeof setTimeout>;
  function count() {
    if (!state.open) return;
    const counts = [0, 0, 0, 0, 0];
    for (const run of state.open.label.toRuns()) counts[run & 7] += run >>> 3;
    const { structures, voxel_ml, id, is_blind } = state.open.scan;
    const title = 'Of the label as last submitted, or of the draft';
    fill(
      element,
      structures.map(({ name, value }) => h('span', {}, `${name} ${(counts[value] * voxel_ml).toFixed(0)} ml`)),
      !is_blind && h('a', { href: url('/api/report', { scan: id }), target: '_blank', title }, 'Report'),
    );
  }
  watch(['open', 'edits'], () => {
    clearTimeout(timer);
    timer = setTimeout(count, 300);
  });
  return element;
}

export const toolsPanel = (session: Session) => [
  heading(session),
  finishing(session),
  section(
    'Draw',
    structures(),
    row(tools(...BRUSHES)),
    slider('Size', 'radius', RADII_MM, radius => `${2 * radius} mm`),
    row(toggle('Wall follows', 'wallsFollow'), toggle('Spare cavities', 'sparesCavities')),
    row(
      toggle('Same brightness', 'keepsToBrightness'),
      action('Undo', session.undo, () => editable()?.label.canUndo),
      action('Redo', session.redo, () => editable()?.label.canRedo),
    ),
  ),
  helpers(session),
];

export const viewPanel = (session: Session, keys: Child) => [
  section(
    null,
    row(tools(...VIEW_TOOLS)),
    row(toggle('Overlay', 'overlay'), toggle('Outline', 'filled', false)),
    row(mapButton(session, 'Enhancement', 'enhancement'), mapButton(session, 'Uncertainty', 'uncertainty')),
    slider('Opacity', 'opacity', steps(20, 0.05, 0.05), opacity => `${Math.round(opacity * 100)}%`),
    revisions(session),
    visits(session),
    volumes(),
  ),
  section('Model', trainingControls()),
  section('Keys', keys),
];

// Buttons and sliders that are bound to the editor's state.

import { button, type Child, fill, h, type Properties } from '../common/dom.ts';
import { type Key, type State, state, update, watch } from './state.ts';

type KeyOf<T> = { [K in Key]: State[K] extends T ? K : never }[Key];

export const section = (title: string | null, ...children: Child[]) =>
  h('section', { className: 'bi-stack' }, title && h('h2', {}, title), children);

export const row = (...children: Child[]) => h('div', { className: 'bi-row bi-even' }, children);

/** An element whose children are made again whenever one of the keys changes. */
export function live(keys: Key[], properties: Properties<'div'>, children: () => Child) {
  const element = h('div', properties);
  watch(keys, () => fill(element, children()));
  return element;
}

function pressable(text: Child, key: Key, change: () => Partial<State>, isPressed: () => boolean) {
  const element = button(text, () => update(change()));
  watch([key], () => {
    element.ariaPressed = String(isPressed());
  });
  return element;
}

export const choice = <K extends Key>(text: Child, key: K, value: State[K]) =>
  pressable(
    text,
    key,
    () => ({ [key]: value }),
    () => state[key] === value,
  );

export const toggle = (text: string, key: KeyOf<boolean>, pressedWhen = true) =>
  pressable(
    text,
    key,
    () => ({ [key]: !state[key] }),
    () => state[key] === pressedWhen,
  );

export function action(
  text: string,
  onclick: () => unknown,
  isEnabled: () => unknown,
  properties?: Properties<'button'>,
) {
  const element = button(text, onclick, properties);
  watch(['busy', 'edits', 'viewing', 'open'], () => {
    element.disabled = !isEnabled();
  });
  return element;
}

export function slider(name: string, key: KeyOf<number>, values: number[], describe: (value: number) => string) {
  const input = h('input', { type: 'range', max: String(values.length - 1), ariaLabel: name });
  const shown = h('span', { className: 'bi-muted' });
  input.oninput = () => update({ [key]: values[input.valueAsNumber] });
  watch([key], () => {
    input.valueAsNumber = values.findIndex(value => value > state[key] - 0.01);
    fill(shown, describe(state[key]));
  });
  return h('div', { className: 'bi-slider' }, name, input, shown);
}

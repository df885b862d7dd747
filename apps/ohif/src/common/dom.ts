// Building elements. Strings always become text nodes, so no name can become markup.

export type Child = Node | string | false | null | undefined | readonly Child[];

type Tags = HTMLElementTagNameMap;
export type Properties<T extends keyof Tags> = Partial<Omit<Tags[T], 'style'>> & { style?: string };

export function h<T extends keyof Tags>(tag: T, properties: Properties<T> = {}, ...children: Child[]): Tags[T] {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, children);
}

export function svg(tag: string, attributes: Record<string, string | number> = {}, ...children: Child[]) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, children);
}

const nodesOf = (child: Child): (Node | string)[] =>
  typeof child === 'string' || child instanceof Node ? [child] : (child || []).flatMap(nodesOf);

/** Replace an element's children. Arrays are flattened; false and null are left out. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...nodesOf(children).filter(node => node !== ''));
  return element;
}

export const button = (text: Child, onclick: () => unknown, properties: Properties<'button'> = {}) =>
  h('button', { type: 'button', onclick, ...properties }, text);

export const note = (...text: Child[]) => h('p', { className: 'bi-note', role: 'alert' }, text);

export const warning = (text: string) => h('p', { className: 'bi-note' }, text);

export function table(headings: string[], rows: Child[][], className = '') {
  const line = (tag: 'th' | 'td', cells: Child[]) =>
    h(
      'tr',
      {},
      cells.map(cell => h(tag, {}, cell)),
    );
  return h(
    'table',
    { className },
    h('thead', {}, line('th', headings)),
    h(
      'tbody',
      {},
      rows.map(cells => line('td', cells)),
    ),
  );
}

export const when = (seconds: number) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

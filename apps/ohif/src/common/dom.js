// Building elements. Strings always become text nodes, so no name can become markup.

export function h(tag, properties = {}, ...children) {
  const { role, label, ...rest } = properties;
  const element = Object.assign(document.createElement(tag), rest);
  if (role) element.setAttribute('role', role);
  if (label) element.setAttribute('aria-label', label);
  return fill(element, ...children);
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

/** Replace an element's children. Arrays are flattened; false and null are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(child => child != null && child !== false));
  return element;
}

export const button = (text, onclick, properties = {}) =>
  h('button', { type: 'button', onclick, ...properties }, text);

export const when = seconds =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

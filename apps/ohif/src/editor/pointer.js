// Mouse, pen and trackpad on the slice.

import { brushed, enclosed } from './shapes.js';
import { canEdit, state, update, watch } from './state.js';

const DRAWING_TOOLS = ['Brush', 'Eraser', 'Lasso'];
const WHEEL_PIXELS_PER_SLICE = 40; // a mouse wheel's notch is more; a trackpad sends many less

export function attachPointer(viewport, onEdit) {
  const { element } = viewport;
  let stroke = null;
  let scrolled = 0;

  function paint(pixels) {
    const { label } = state;
    for (const [i, j] of pixels) label.set(label.indexOf(i, j, stroke.slice), stroke.value);
    update({ label });
  }

  function extend(point) {
    if (stroke.isLasso) update({ outline: [...state.outline, point] });
    else paint(brushed(stroke.last, point, state.radius, viewport.spacing, state.label.shape));
    stroke.last = point;
  }

  function finish() {
    if (!stroke) return;
    if (stroke.isLasso) paint(enclosed(state.outline, state.label.shape));
    stroke = null;
    update({ outline: [] });
    if (state.label.commit()) onEdit();
  }

  element.addEventListener('pointerdown', event => {
    if (event.button !== 0 || !canEdit() || !DRAWING_TOOLS.includes(state.tool)) return;
    element.setPointerCapture(event.pointerId);
    const erasing = state.tool === 'Eraser' || event.altKey;
    const last = viewport.pointAt(event);
    stroke = { slice: state.slice, value: erasing ? 0 : state.structure, isLasso: state.tool === 'Lasso', last };
    update({ overlay: true });
    extend(last);
  });
  element.addEventListener('pointermove', event => {
    if (!state.label) return;
    const cursor = viewport.pointAt(event);
    if (stroke) extend(cursor);
    update({ cursor });
  });
  element.addEventListener('pointerup', finish);
  element.addEventListener('pointercancel', finish);
  element.addEventListener('pointerleave', () => update({ cursor: null }));
  element.addEventListener('dblclick', event => event.stopPropagation(), true); // OHIF would maximise

  element.addEventListener(
    'wheel',
    event => {
      event.preventDefault();
      if (!state.label) return;
      // Browsers report a pinch as a wheel with Ctrl held.
      if (event.ctrlKey || event.metaKey) return viewport.zoom(Math.exp(-event.deltaY / 200));
      scrolled += event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * WHEEL_PIXELS_PER_SLICE;
      if (Math.abs(scrolled) < WHEEL_PIXELS_PER_SLICE) return;
      viewport.step(-Math.sign(scrolled));
      scrolled = 0;
    },
    { passive: false }
  );
  watch(['slice', 'busy'], finish);
  watch(['tool'], () => viewport.useTool(state.tool));
}

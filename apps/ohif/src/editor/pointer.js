// Mouse, pen and trackpad on the slice.

import { brushed, enclosed } from './shapes.js';
import { canEdit, state, update, watch } from './state.js';
import { AIMED, BRUSHES, isCavity } from './tools.js';

const WHEEL_PIXELS_PER_SLICE = 40; // a mouse wheel's notch is more; a trackpad sends many less

export function attachPointer(viewport, session) {
  const { element } = viewport;
  let stroke = null;
  let scrolled = 0;

  function paint(pixels) {
    const { label } = state;
    const spares = state.sparesCavities && stroke.value && !isCavity(stroke.value);
    for (const [i, j] of pixels) {
      const index = label.indexOf(i, j, stroke.slice);
      if (!(spares && isCavity(label.voxels[index]))) label.set(index, stroke.value);
    }
    update({ label });
  }

  function extend(point) {
    if (stroke.tool === 'Cut') update({ outline: [state.outline[0] ?? point, point] });
    else if (stroke.tool === 'Lasso' || stroke.tool in AIMED) update({ outline: [...state.outline, point] });
    else paint(brushed(stroke.last, point, state.radius, viewport.spacing, state.label.shape));
    stroke.last = point;
  }

  function finish() {
    if (!stroke) return;
    const [{ tool, slice, value }, { outline }] = [stroke, state];
    if (tool === 'Lasso') paint(enclosed(outline, state.label.shape));
    stroke = null;
    update({ outline: [] });
    if (tool in AIMED) session.useTool(AIMED[tool][0], { points: outline.map(point => [...point, slice]), inside: value > 0 });
    else if (state.label.commit()) session.drew(value);
  }

  element.addEventListener('pointerdown', event => {
    const { tool, slice } = state;
    if (event.button !== 0 || !canEdit() || !(BRUSHES.includes(tool) || tool in AIMED)) return;
    element.setPointerCapture(event.pointerId);
    const last = viewport.pointAt(event);
    stroke = { tool, slice, last, value: tool === 'Eraser' || event.altKey ? 0 : state.structure };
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

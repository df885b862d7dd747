const PIXELS_PER_SLICE = 40; // a mouse wheel's notch is more; a trackpad sends many less

/** Let a wheel go through a view's slices, and a pinch zoom it. */
export function onWheel(view: { element: HTMLElement; step(slices: number): void; zoom(factor: number): void }) {
  let scrolled = 0;
  view.element.onwheel = event => {
    event.preventDefault();
    // Browsers report a pinch as a wheel with Ctrl held.
    if (event.ctrlKey || event.metaKey) return view.zoom(Math.exp(-event.deltaY / 200));
    scrolled += event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * PIXELS_PER_SLICE;
    if (Math.abs(scrolled) < PIXELS_PER_SLICE) return;
    view.step(-Math.sign(scrolled));
    scrolled = 0;
  };
}

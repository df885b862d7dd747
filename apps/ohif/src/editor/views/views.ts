// The four views. They draw for themselves: see "Why the views are our own" in docs/architecture.md.

import { h } from '../../common/dom.ts';
import type { Session } from '../session.ts';
import { state, update, type ViewName, watch } from '../state.ts';
import { BesideView } from './beside.ts';
import { PlaneView } from './plane.ts';
import { attachPointer } from './pointer.ts';
import { SurfaceView } from './surface.ts';

export class Views {
  readonly element: HTMLElement;
  readonly #views: Record<ViewName, PlaneView | SurfaceView | BesideView>;

  constructor(session: Session) {
    this.#views = {
      Axial: new PlaneView('Axial', 2, session),
      '3D': new SurfaceView(session),
      Beside: new BesideView(),
      Coronal: new PlaneView('Coronal', 1, session),
      Sagittal: new PlaneView('Sagittal', 0, session),
    };
    this.element = h('div', { className: 'bi-views', oncontextmenu: event => event.preventDefault() });
    for (const [name, view] of Object.entries(this.#views)) {
      this.element.append(view.element);
      if (view instanceof PlaneView) attachPointer(view, session);
      view.element.onpointerenter = () => update({ active: name as ViewName });
      watch(['large', 'active', 'beside'], () => {
        view.element.hidden = state.large ? state.large !== name : name === (state.beside ? '3D' : 'Beside');
        view.element.classList.toggle('bi-large', state.large === name);
        view.element.classList.toggle('bi-active', state.active === name);
      });
    }
  }

  get active() {
    return this.#views[state.active];
  }

  /** Frame and window the atria. */
  reset() {
    for (const view of Object.values(this.#views)) view.reset();
    if (state.open) update({ window: state.open.scan.window });
  }
}

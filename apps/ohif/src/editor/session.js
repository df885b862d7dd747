// What a person does with a scan: open, edit, submit, skip, set aside, look back.

import { call, editorUrl, nextScan } from '../common/api.js';
import { Label } from './label.js';
import { attachOverlay } from './overlay.js';
import { otherPlanes } from './planes.js';
import { attachPointer } from './pointer.js';
import { canEdit, state, update } from './state.js';
import { changesBy, isCavity } from './tools.js';
import { Autosave, openScan } from './autosave.js';

export class Session {
  #autosave = null;
  #following = null; // the walls, on their way after a stroke

  constructor(viewport) {
    this.viewport = viewport;
    this.planes = otherPlanes(viewport);
    for (const input of ['pointerdown', 'pointermove', 'wheel', 'keydown']) {
      addEventListener(input, () => this.#autosave?.noteInput(), true);
    }
    addEventListener('beforeunload', event => this.#autosave?.isPending && event.preventDefault());
  }

  /** Show the first scan, which the page asked for while OHIF was loading. */
  start(opening) {
    return this.#act('Loading…', async () => {
      await this.#show(await opening);
      attachOverlay(this.viewport);
      attachPointer(this.viewport, this);
    });
  }

  submit = () => canEdit() && this.#act('Submitting…', () => this.#submit());

  submitAndNext = () =>
    canEdit() &&
    this.#act('Submitting…', async () => {
      const { id } = state.scan;
      await this.#submit();
      await this.#next(state.notes.map(note => `${id}: ${note}`), `Saved ${id}. `);
    });

  skip = () =>
    this.#act('Loading…', async () => {
      await call('POST', '/api/release', { scan: state.scan.id });
      await this.#next();
    });

  setAside = reason =>
    this.#act('Loading…', async () => {
      await call('POST', '/api/set-aside', { scan: state.scan.id, reason });
      await this.#next([], `Set ${state.scan.id} aside. `);
    });

  confirm = revision =>
    this.#act('Confirming…', async () => {
      await call('POST', '/api/confirm', { scan: state.scan.id, revision: revision.number });
      revision.needs_confirmation = false;
      update({ scan: state.scan, notes: [], status: 'Confirmed. The model will learn from it.' });
    });

  /** Show a revision, or with no number the model's draft, without touching the edits. */
  view = (title, revision) =>
    this.#act('Loading…', async () => {
      this.viewWork(title, await call('GET', '/api/label', { scan: state.scan.id, revision }));
    });

  viewWork = (title, work, canRestore = true) =>
    update({ viewing: { title, canRestore, label: new Label(state.scan.shape, work) }, status: `Viewing ${title}.` });

  /** Take up edits from another checkout, in the knowledge of the newest revision. */
  goOnWith = ({ checkout }) =>
    this.#act('Loading…', async () => this.#show(await openScan(state.scan.id, checkout, state.scan.revisions.at(-1)?.number)));

  drop = edits =>
    this.#act('Loading…', async () => {
      await call('DELETE', '/api/autosave', { checkout: edits.checkout });
      state.scan.others = state.scan.others.filter(other => other !== edits);
      update({ scan: state.scan, viewing: null, status: 'Those edits are dropped. Ready.' });
    });

  stopViewing = () => state.viewing && update({ viewing: null, status: 'Ready.' });

  restore = () => {
    const isChanged = state.label.assign(state.viewing.label, 'restore');
    this.stopViewing();
    if (isChanged) this.#edited();
  };

  /** A stroke has ended. If it moved a cavity's edge, the wall is sent for while the person draws on. */
  drew(value) {
    const { label, structure } = state;
    const step = label.lastStep;
    this.#edited();
    if (!state.wallsFollow || !isCavity(structure) || !(value || step.values.some(isCavity))) return;
    const changes = changesBy('follow', [step]).catch(() => []);
    this.#following = Promise.all([changes, this.#following]).then(([found]) => {
      label.amend(step, found);
      if (label === state.label) this.#edited();
    });
  }

  useTool = (tool, options) =>
    canEdit() &&
    this.#act('Working…', async () => {
      const { label } = state;
      for (const change of await changesBy(tool, label.strokesSince(tool), options)) label.set(change >>> 3, change & 7, 0);
      update({ notes: [], status: 'That changed nothing. What a person drew stays as it is.' });
      if (label.commit(tool)) this.#edited();
    });

  undo = () => canEdit() && this.#revisit(state.label.undo());

  redo = () => canEdit() && this.#revisit(state.label.redo());

  #revisit(slice) {
    if (slice === null) return;
    this.viewport.goTo(slice);
    this.#edited();
  }

  #edited() {
    update({ label: state.label, status: 'Keeping your edits…' });
    this.#autosave.keep(state.label.toWork());
  }

  async #submit() {
    const { scan, label } = state;
    const reply = await this.#autosave.submit(label.toWork()).catch(async error => {
      const again = error.status === 409 && (await openScan(scan.id, scan.checkout).catch(() => null));
      if (again?.user === scan.user && again.others.some(other => other.is_stale)) await this.#show(again);
      throw new Error(`Not submitted. ${error.message} Your edits are still here.`);
    });
    label.facts = { ...label.facts, restored: null };
    Object.assign(scan, { revisions: reply.revisions, source: reply.source });
    update({ scan, notes: reply.notes, status: `Saved as revision ${reply.revision}.` });
  }

  async #next(notes = [], before = '') {
    const { id, reason } = await nextScan(state.scan.id);
    if (id) await this.#show(await openScan(id), notes, `${before}Why this scan: ${reason}. `);
    else update({ status: `${before}No other scan is waiting.` });
  }

  async #show(scan, notes = [], before = '') {
    update({ label: null, viewing: null, cursor: null });
    await this.viewport.show(scan, this.planes.redraw);
    history.replaceState(history.state, '', editorUrl(scan.id));
    document.title = `${scan.id} - biatrial`;
    this.#autosave = new Autosave(scan, status => state.scan === scan && !state.busy && update({ status }));
    const label = new Label(scan.shape, scan.given);
    if (scan.resumed) label.assign(new Label(scan.shape, scan.resumed.work));
    const resumed = scan.resumed ? ['Your unsubmitted edits are back. Undo drops them.'] : [];
    update({ scan, label, notes: [...notes, ...scan.notes, ...resumed], status: `${before}Ready.` });
    if (scan.resumed) this.#edited();
  }

  async #act(status, action) {
    if (state.busy && state.scan) return;
    update({ busy: true, status });
    try {
      await this.#following;
      await action();
    } catch (error) {
      update({ status: 'That did not work.', notes: [error.message] });
    } finally {
      update({ busy: false });
    }
  }
}

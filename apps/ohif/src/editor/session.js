// What a person does with a scan: open, edit, submit, skip, set aside, look back.

import { call, editorUrl, nextScan } from '../common/api.js';
import { fromBase64, Label } from './label.js';
import { attachOverlay } from './overlay.js';
import { otherPlanes } from './planes.js';
import { attachPointer } from './pointer.js';
import { canEdit, state, update } from './state.js';
import { changesBy, isCavity } from './tools.js';
import { Autosave } from './autosave.js';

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
      const { id } = state.scan;
      if (await this.#next()) await call('POST', '/api/release', { scan: id });
    });

  setAside = reason =>
    this.#act('Loading…', async () => {
      await call('POST', '/api/set-aside', { scan: state.scan.id, reason });
      await this.#next([], `Set ${state.scan.id} aside. `);
    });

  confirm = revision =>
    this.#act('Confirming…', async () => {
      await call('POST', '/api/confirm', { scan: state.scan.id, revision: revision.number });
      revision.confirmed = true;
      update({ scan: state.scan, notes: [], status: 'Confirmed. The model will learn from it.' });
    });

  /** Show a revision, or with no number the model's draft, without touching the edits. */
  view = (title, revision) =>
    this.#act('Loading…', async () => {
      const { label } = await call('GET', '/api/label', { scan: state.scan.id, revision });
      update({ viewing: { title, label: new Label(state.scan.shape, fromBase64(label)) }, status: `Viewing ${title}.` });
    });

  stopViewing = () => state.viewing && update({ viewing: null, status: 'Ready.' });

  restore = () => {
    state.label.assign(state.viewing.label);
    this.stopViewing();
    if (state.label.commit()) this.#edited();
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
      for (const change of await changesBy(tool, label.strokesSince(tool), options)) label.set(change >>> 3, change & 7);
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
    this.#autosave.keep(state.label.toRuns());
  }

  async #submit() {
    const { scan, label } = state;
    const runs = label.toRuns();
    await this.#autosave.pause();
    const query = { scan: scan.id, minutes: this.#autosave.minutes, seen: scan.revisions.length };
    const reply = await call('PUT', '/api/label', query, runs).catch(error => {
      this.#autosave.keep(runs);
      throw new Error(`Not submitted. ${error.message} Your edits are still here.`);
    });
    this.#autosave.clear();
    scan.revisions = reply.revisions;
    update({ scan, notes: reply.notes, status: `Saved as revision ${reply.revision}.` });
  }

  async #next(notes = [], before = '') {
    const { id, reason } = await nextScan();
    if (id) await this.#show(await call('POST', '/api/open', { scan: id }), notes, `${before}Why this scan: ${reason}. `);
    else update({ status: `${before}No other scan is waiting.` });
    return Boolean(id);
  }

  async #show(scan, notes = [], before = '') {
    update({ label: null, viewing: null, cursor: null });
    await this.viewport.show(scan, this.planes.redraw);
    history.replaceState(history.state, '', editorUrl(scan.id));
    document.title = `${scan.id} - biatrial`;
    this.#autosave = new Autosave(scan, status => state.scan === scan && !state.busy && update({ status }));
    const label = new Label(scan.shape, fromBase64(scan.label));
    if (scan.began_as) label.beganAs(new Label(scan.shape, fromBase64(scan.began_as)));
    const { found } = this.#autosave;
    if (found) {
      label.assign(new Label(scan.shape, fromBase64(found.label)));
      label.commit();
    }
    const resumed = found ? ['Your unsubmitted edits are back. Undo drops them.'] : [];
    update({ scan, label, notes: [...notes, ...scan.notes, ...resumed], status: `${before}Ready.` });
    if (found) this.#edited();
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

// What a person does with a scan: open, edit, submit, skip, set aside, look back.

import { call, editorUrl, messageOf, statusOf } from '../common/api.ts';
import type {
  Anatomy,
  Move,
  OpenedMessage,
  RevisionMessage,
  Stroke,
  UnsubmittedMessage,
  WorkMessage,
} from '../common/schema';
import { Autosave, openScan } from './autosave.ts';
import { type Axis, Grid, middleOf, type Vector, vector } from './geometry.ts';
import { Greys } from './greys.ts';
import { type Facts, Label } from './label.ts';
import { type Managers, sliceLoader } from './ohif.ts';
import { anatomy, joined, placing, without } from './openings.ts';
import { runsIn, voxelsOf } from './runs.ts';
import { announce, editable, goTo, type Handle, type MapName, type Open, state, update, watch } from './state.ts';
import { changesBy, isCavity, type ServerTool, strokeOf } from './tools.ts';

const FINDING = 'Finding the openings…';

export class Session {
  readonly #managers: Managers;
  #autosave: Autosave | null = null;
  /** The walls, on their way after a stroke. */
  #following: Promise<unknown> = Promise.resolve();
  /** The places that Next problem has been to. */
  #visited: Vector[] = [];

  constructor(managers: Managers) {
    this.#managers = managers;
    for (const input of ['pointerdown', 'pointermove', 'wheel', 'keydown']) {
      addEventListener(input, () => this.#autosave?.noteInput(), true);
    }
    addEventListener('beforeunload', event => this.#autosave?.isPending && event.preventDefault());
    watch(['tool'], () => void this.#findOpenings());
  }

  /** Show the first scan, which the page asked for while OHIF was loading. */
  start = (opening: Promise<OpenedMessage>) => this.#busy('Loading…', async () => this.#show(await opening));

  submit = () => editable() && this.#act('Submitting…', open => this.#submit(open));

  submitAndNext = () =>
    editable() &&
    this.#act('Submitting…', async open => {
      const { id } = open.scan;
      await this.#submit(open);
      await this.#next(
        id,
        state.notes.map(note => `${id}: ${note}`),
        `Saved ${id}. `,
      );
    });

  skip = () =>
    this.#act('Loading…', async ({ scan }) => {
      await call('POST /api/release', { scan: scan.id });
      await this.#next(scan.id);
    });

  setAside = (reason: string) =>
    this.#act('Loading…', async ({ scan }) => {
      await call('POST /api/set-aside', { scan: scan.id, reason });
      await this.#next(scan.id, [], `Set ${scan.id} aside. `);
    });

  confirm = (revision: RevisionMessage) =>
    this.#act('Confirming…', async ({ scan }) => {
      await call('POST /api/confirm', { scan: scan.id, revision: revision.number });
      revision.needs_confirmation = false;
      update({ notes: [], status: 'Confirmed. The model will learn from it.' });
    });

  /** Show a revision, or with no number the model's draft, without touching the edits. */
  view = (title: string, revision?: number) =>
    this.#act('Loading…', async ({ scan }) =>
      this.viewWork(title, await call('GET /api/label', { scan: scan.id, revision })),
    );

  viewWork(title: string, work: WorkMessage, canRestore = true) {
    if (!state.open) return;
    update({
      viewing: { title, canRestore, label: new Label(state.open.scan.shape, work) },
      status: `Viewing ${title}.`,
    });
  }

  /** Take up edits from another checkout, in the knowledge of the newest revision. */
  goOnWith = ({ checkout }: UnsubmittedMessage) =>
    this.#act('Loading…', async ({ scan }) =>
      this.#show(await openScan(scan.id, checkout, scan.revisions.at(-1)?.number)),
    );

  drop = (edits: UnsubmittedMessage) =>
    this.#act('Loading…', async ({ scan }) => {
      await call('DELETE /api/autosave', { checkout: edits.checkout });
      scan.others = scan.others.filter(other => other !== edits);
      update({ viewing: null, notes: [], status: 'Those edits are dropped. Ready.' });
    });

  toggleMap = (name: MapName) =>
    state.map?.name === name
      ? update({ map: null })
      : this.#act('Working…', async ({ scan, label }) => {
          const runs = runsIn(await call('GET /api/overlay', { scan: scan.id, name }));
          update({ map: { name, levels: voxelsOf(runs, label.voxels.length) }, overlay: true, status: 'Ready.' });
        });

  /** Show another scan of the patient in place of the 3D view or, with no ID, stop. */
  showBeside = (id?: string) =>
    this.#act('Loading…', async () => {
      this.#hideBeside();
      if (id) {
        const scan = await call('GET /api/beside', { scan: id });
        const greys = await this.#greysOf(scan, Math.round(middleOf(scan.box)[2]));
        const voxels = voxelsOf(runsIn(scan.label), greys.values.length);
        update({ beside: { scan, greys, voxels, grid: new Grid(scan) }, large: null });
      }
      update({ status: 'Ready.' });
    });

  stopViewing = () => state.viewing && update({ viewing: null, status: 'Ready.' });

  /** Go back to editing, with the version that was being viewed as an outline. */
  compare = () => update({ compared: state.viewing, viewing: null, status: 'Ready.' });

  restore = () => {
    const { viewing } = state;
    this.stopViewing();
    const open = editable();
    if (viewing && open?.label.assign(viewing.label, 'restore')) this.#edited(open);
  };

  /** Say that a slice is right all over, for Refine and Interpolate, or take that back. */
  toggleCorrected(axis: Axis) {
    const open = editable();
    if (!open) return;
    open.label.commit('mark', withSlice(open, axis, state.at[axis], !isCorrected(open, axis, state.at[axis])));
    this.#edited(open);
  }

  /** A stroke has ended. If it moved a cavity's edge, the wall is sent for while the person draws on. */
  drew(open: Open, axis: Axis, slice: number, value: number) {
    const step = open.label.commit(null, withSlice(open, axis, slice, true));
    if (!step) return;
    this.#edited(open);
    if (!state.wallsFollow || !isCavity(state.structure) || !(value || step.values.some(isCavity))) return;
    const changes = changesBy('follow', open, [step]).catch(error => {
      update({ notes: [`The wall did not follow that stroke. ${messageOf(error)}`] });
      return [];
    });
    this.#following = Promise.all([changes, this.#following]).then(([found]) => {
      open.label.amend(step, found);
      if (found.length) this.#edited(open);
    });
  }

  useTool = (tool: ServerTool, options?: Partial<Stroke>) =>
    editable() && this.#act('Working…', open => this.#apply(open, tool, options));

  async moveOpening({ kind, name, plane }: Handle) {
    const start = anatomy()[kind]?.[name];
    if (start)
      await this.#setOpening({ opening: name, start, end: plane }, joined(anatomy(), { [kind]: { [name]: plane } }));
    update({ dragged: null });
  }

  closeOpening = ({ name, plane }: Handle) =>
    this.#setOpening({ opening: name, start: plane, end: null }, without(anatomy(), name));

  /** Grow a cavity to a point, and open it there. */
  addOpening = (opening: Handle['name'], point: Vector) =>
    editable() &&
    this.#act('Working…', async open => {
      const added = await call(
        'PUT /api/openings',
        { scan: open.scan.id },
        { ...strokeOf(open), adding: opening, points: [point] },
      );
      const [ostium, end = ostium] = [added.openings?.[opening], added.ends?.[opening]];
      if (!ostium || !end) return;
      const facts = open.label.marked(placing(open.label.facts.marks, opening, joined(anatomy(), added)));
      await this.#apply(open, 'opening', { move: { opening, start: ostium, end } }, facts);
      update({ adding: null });
    });

  #setOpening(move: Move, after: Anatomy) {
    return (
      editable() &&
      this.#act('Working…', open =>
        this.#apply(open, 'opening', { move }, open.label.marked(placing(open.label.facts.marks, move.opening, after))),
      )
    );
  }

  nextProblem = () =>
    editable() &&
    this.#act('Looking…', async open => {
      const problem = await call(
        'PUT /api/problem',
        { scan: open.scan.id },
        { ...strokeOf(open), points: this.#visited },
      );
      this.#visited = problem ? [...this.#visited, problem.place] : [];
      if (problem) goTo(problem.place);
      update({ status: problem?.reason ?? 'Nothing else stands out. The next press starts again.' });
    });

  undo = () => this.#revisit(label => label.undo());

  redo = () => this.#revisit(label => label.redo());

  #revisit(move: (label: Label) => boolean) {
    const open = editable();
    if (!open) return;
    // A stroke's wall belongs to its step, so it must have arrived.
    this.#following = this.#following.then(() => {
      if (!move(open.label)) return;
      this.#edited(open);
      void this.#findOpenings();
    });
  }

  async #apply(open: Open, tool: ServerTool, options?: Partial<Stroke>, facts?: Facts) {
    const { label } = open;
    const changes = await changesBy(tool, open, tool === 'refine' ? label.strokesSince(tool) : [], options);
    for (const change of changes) label.set(change >>> 3, change & 7, 0);
    update({ notes: [], status: 'That changed nothing. What a person drew stays as it is.' });
    if (label.commit(tool, facts)) this.#edited(open);
  }

  /** Each time that the tool is taken up, since the label may have changed. */
  async #findOpenings() {
    const { open, tool } = state;
    if (tool !== 'Openings' || !open) return;
    update({ found: null, adding: null, status: FINDING });
    try {
      await this.#following;
      const found = await call('PUT /api/openings', { scan: open.scan.id }, strokeOf(open));
      if (open === state.open) update({ found, status: state.status === FINDING ? 'Ready.' : state.status });
    } catch (error) {
      update({ status: 'That did not work.', notes: [messageOf(error)] });
    }
  }

  async #greysOf({ shape, study }: Pick<OpenedMessage, 'shape' | 'study'>, first: number) {
    const greys = new Greys(shape, await sliceLoader(this.#managers, study), () => announce('pixels'));
    await greys.fetchAround(first);
    return greys;
  }

  #hideBeside() {
    state.beside?.greys.close();
    update({ beside: null });
    if (state.active === 'Beside') update({ large: null, active: 'Axial' });
  }

  #edited(open: Open) {
    if (open !== state.open) return;
    update({ status: 'Keeping your edits…' });
    announce('edits');
    this.#autosave?.keep(open.label.toWork());
  }

  async #submit(open: Open) {
    const { scan, label } = open;
    const reply = await this.#autosave?.submit(label.toWork()).catch(async error => {
      const again = statusOf(error) === 409 ? await openScan(scan.id, scan.checkout).catch(() => null) : null;
      if (again?.user === scan.user && again.others.some(other => other.is_stale)) await this.#show(again);
      const outcome =
        statusOf(error) === null ? 'It may not have been submitted: press Submit again.' : 'Not submitted.';
      throw new Error(`${messageOf(error)} ${outcome} Your edits are still here.`);
    });
    if (!reply) return;
    open.isFinal = scan.is_blind;
    label.facts = { ...label.facts, restored: null };
    Object.assign(scan, { revisions: reply.revisions, source: reply.source, pin: null });
    update({
      viewing: null,
      notes: reply.notes,
      status: scan.is_blind ? 'Saved.' : `Saved as revision ${reply.revision}.`,
    });
  }

  async #next(after: string, notes: string[] = [], before = '') {
    const { id, reason } = await call('POST /api/next', { after });
    if (id) await this.#show(await openScan(id), notes, `${before}Why this scan: ${reason}. `);
    else update({ status: `${before}No other scan is waiting.` });
  }

  async #show(scan: OpenedMessage, notes: string[] = [], before = '') {
    const at = scan.pin?.place ?? vector(axis => Math.round(middleOf(scan.box)[axis]));
    const greys = await this.#greysOf(scan, at[2]);
    this.#hideBeside();
    state.open?.greys.close();
    history.replaceState(history.state, '', editorUrl(scan.id));
    document.title = `${scan.id} - biatrial`;
    const open = { scan, greys, grid: new Grid(scan), label: new Label(scan.shape, scan.given) };
    if (scan.resumed) open.label.assign(new Label(scan.shape, scan.resumed.work));
    this.#autosave = new Autosave(scan, status => state.open === open && !state.busy && update({ status }));
    this.#visited = [];
    const resumed = scan.resumed ? ['Your unsubmitted edits are back. Undo drops them.'] : [];
    update({
      ...{ open, at, window: scan.window, viewing: null, compared: null, map: null, found: null, cursor: null },
      tool: state.tool === 'Openings' ? 'Brush' : state.tool,
      notes: [...notes, ...scan.notes, ...resumed],
      status: `${before}Ready.`,
    });
    if (scan.resumed) this.#edited(open);
  }

  /** Do one thing at a time to the open scan. */
  async #act(status: string, action: (open: Open) => Promise<void>) {
    const { open, busy } = state;
    if (open && !busy) await this.#busy(status, () => action(open));
  }

  async #busy(status: string, action: () => Promise<void>) {
    update({ busy: true, status }); // which ends a stroke that is under way
    try {
      await this.#following;
      await action();
    } catch (error) {
      update({ status: 'That did not work.', notes: [messageOf(error)] });
    } finally {
      update({ busy: false });
    }
  }
}

export function isCorrected({ grid, label }: Open, axis: Axis, slice: number) {
  return label.facts.marks.planes?.some(plane => grid.isSlice(plane, axis, slice)) ?? false;
}

function withSlice(open: Open, axis: Axis, slice: number, corrected: boolean) {
  const { grid, label } = open;
  if (isCorrected(open, axis, slice) === corrected) return label.facts;
  const others = label.facts.marks.planes?.filter(plane => !grid.isSlice(plane, axis, slice)) ?? [];
  return label.marked({ planes: corrected ? [...others, grid.plane(axis, slice)] : others });
}

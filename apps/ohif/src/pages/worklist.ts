// Every scan, with search, sorting and upload.

import { call, editorUrl, url } from '../common/api.ts';
import { button, fill, h, type Properties, warning } from '../common/dom.ts';
import { follow } from '../common/following.ts';
import type { TableReading, WorklistRow } from '../common/schema';
import type { Page } from './page.ts';
import { type Upload, upload, uploadsOf } from './uploads.ts';

type Scan = WorklistRow & { status: string };
type Column = (typeof COLUMNS)[keyof typeof COLUMNS];
type Refresh = () => Promise<void>;

const ROWS_AT_A_TIME = 50;
const COLUMNS = { Scan: 'id', Patient: 'patient', Site: 'site', Split: 'split', State: 'status' } as const;
const collator = new Intl.Collator(undefined, { numeric: true });

function statusOf({ state, by, reason }: WorklistRow) {
  if (state === 'set aside') return `${state}: ${reason}`;
  if (state === 'approved' || state === 'returned') return `${state}, labelled by ${by}`;
  return by && ['taken', 'corrected'].includes(state) ? `${state} by ${by}` : state;
}

function row(
  { id: scan, patient, site, split, state, status, notes, details }: Scan,
  isAdmin: boolean,
  refresh: Refresh,
) {
  const picture = h('img', { loading: 'lazy', alt: '' });
  if (state !== 'unreadable') picture.src = url('/api/thumbnail', { scan });
  const setAside = (reason?: string) => call('POST /api/set-aside', { scan, reason }).then(refresh);
  const release = () => call('POST /api/release', { scan, anyones: true }).then(refresh);
  const remarks = [
    notes.map(warning),
    state === 'set aside' && button('Bring back', () => setAside()),
    state === 'unreadable' && button('Set aside', () => setAside('it cannot be read')),
    state === 'taken' && isAdmin && button('Release', release),
  ];
  const series = [details.Date, details.Description].filter(Boolean).join(', ');
  const name = [h('a', { href: editorUrl(scan) }, scan), series && h('p', { className: 'bi-muted' }, series)];
  const cells = [picture, name, patient, site, split, status, remarks];
  return h(
    'tr',
    {},
    cells.map(cell => h('td', {}, cell)),
  );
}

function picker(text: string, properties: Properties<'input'>, onFiles: (files: File[]) => unknown) {
  const input = h('input', { type: 'file', hidden: true, ...properties });
  input.onchange = () => {
    if (input.files?.length) onFiles([...input.files]);
    input.value = '';
  };
  return [button(text, () => input.click()), input];
}

function remarksOn({ fault, strays }: TableReading, rows: WorklistRow[]) {
  const unsent = rows.filter(({ notes }) => notes.some(text => text.includes('has not reached the archive'))).length;
  return [
    unsent > 0 && warning(`Labels that have not reached the archive: ${unsent}. Search for "archive" to see them.`),
    fault && warning(`${fault} Until then, Train is refused.`),
    strays.length > 0 &&
      h('p', { className: 'bi-muted' }, `No scan is called ${strays.slice(0, 5).join(', ')}, as in scans.csv.`),
  ];
}

export const worklistPage: Page = (content, context) => {
  let scans: Scan[] = [];
  const view = { key: 'id' as Column, direction: 1, limit: ROWS_AT_A_TIME };
  const search = h('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search', className: 'bi-grow' });
  const [head, body, count] = [h('tr'), h('tbody'), h('p', { className: 'bi-muted' })];
  const remarks = h('div', { className: 'bi-stack bi-hint' });
  const more = button('Show more', () => draw({ limit: view.limit + ROWS_AT_A_TIME }), { hidden: true });
  const refresh = () => following.refresh();

  function heading([name, key]: [string, Column]) {
    const sorted = key === view.key;
    const ariaSort = sorted ? (view.direction > 0 ? 'ascending' : 'descending') : null;
    return h(
      'th',
      { ariaSort },
      button(name, () => draw({ key, direction: sorted ? -view.direction : 1 })),
    );
  }

  function draw(change: Partial<typeof view> = {}) {
    const { key, direction, limit } = Object.assign(view, change);
    const words = search.value.toLowerCase().split(/\s+/);
    const textOf = (scan: Scan) =>
      `${scan.id} ${scan.patient} ${Object.values(scan.details)} ${scan.site} ${scan.status} ${scan.notes}`;
    const found = scans
      .filter(scan => words.every(word => textOf(scan).toLowerCase().includes(word)))
      .sort((a, b) => direction * collator.compare(a[key], b[key]));
    fill(head, h('th'), Object.entries(COLUMNS).map(heading), h('th'));
    fill(
      body,
      found.slice(0, limit).map(scan => row(scan, context.isAdmin, refresh)),
    );
    const corrected = found.filter(scan => scan.state === 'corrected' || scan.state === 'approved').length;
    fill(count, `${found.length} of ${scans.length} scans shown, ${corrected} corrected`);
    more.hidden = found.length <= limit;
  }

  async function openNext() {
    const { id } = await call('POST /api/next', {});
    if (id) location.assign(editorUrl(id));
    else context.tell('No scan is waiting: all are corrected, taken or set aside.');
  }

  async function add(uploads: Upload[]) {
    await upload(uploads, context.tell);
    search.value = ''; // which could hide them
    draw();
    await refresh();
  }

  const addFiles = async (files: File[]) => add(await uploadsOf(files));
  const addFolder = (files: File[]) => add([{ id: files[0].webkitRelativePath.split('/')[0], files }]);
  search.oninput = () => draw({ limit: ROWS_AT_A_TIME });
  const actions = h(
    'div',
    { className: 'bi-row' },
    button('Open next scan', openNext, { className: 'bi-primary' }),
    picker('Add scans', { multiple: true }, addFiles),
    picker('Add a DICOM folder', { webkitdirectory: true }, addFolder),
    search,
  );
  fill(content, actions, remarks, count, h('table', {}, h('thead', {}, head), body), more);

  const following = follow(
    async () => ({ rows: await call('GET /api/worklist', {}), table: await call('GET /api/table', {}) }),
    ({ rows, table }) => {
      scans = rows.map(each => ({ ...each, status: statusOf(each) }));
      fill(remarks, remarksOn(table, rows));
      draw();
    },
  );
  return following;
};

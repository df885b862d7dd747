// Every scan, with search, sorting and upload.

import { call, editorUrl, nextScan, url } from '../common/api.js';
import { button, fill, h } from '../common/dom.js';

const ROWS_AT_A_TIME = 50;
const COLUMNS = { Scan: 'id', Patient: 'patient', Site: 'site', Split: 'split', State: 'status' };
const collator = new Intl.Collator(undefined, { numeric: true });

function statusOf({ state, by, reason }) {
  if (state === 'set aside') return `${state}: ${reason}`;
  return by && ['taken', 'corrected'].includes(state) ? `${state} by ${by}` : state;
}

function row(scan, { reload, isAdmin }) {
  const href = editorUrl(scan.id);
  const picture = h('img', { loading: 'lazy', alt: '' });
  if (scan.state !== 'unreadable') picture.src = url('/api/thumbnail', { scan: scan.id });
  const action = (text, path, query) => button(text, () => call('POST', path, { scan: scan.id, ...query }).then(reload));
  const cells = [
    picture,
    h('a', { href }, scan.id),
    scan.patient,
    scan.site,
    scan.split,
    scan.status,
    [
      scan.notes.map(note => h('p', { className: 'bi-note' }, note)),
      scan.state === 'set aside' && action('Bring back', '/api/set-aside'),
      scan.state === 'unreadable' && action('Set aside', '/api/set-aside', { reason: 'it cannot be read' }),
      scan.state === 'taken' && isAdmin && action('Release', '/api/release', { anyones: true }),
    ],
  ];
  return h('tr', {}, cells.map(cell => h('td', {}, cell)));
}

/** Each of `scans` is [its ID, or null for its file's name; its files]. */
async function upload(scans, { tell, reload }) {
  const failures = [];
  for (const [image, files] of scans) {
    tell(`Adding ${image ?? files[0].name}…`);
    const form = new FormData();
    for (const file of files) form.append('file', file);
    await call('PUT', '/datastore/image', { image }, form).catch(error => failures.push(error.message));
  }
  await reload();
  tell(failures.join(' '));
}

function picker(text, properties, onFiles) {
  const input = h('input', { type: 'file', hidden: true, ...properties });
  input.onchange = () => input.files.length && onFiles([...input.files]);
  return [button(text, () => input.click()), input];
}

export async function worklistPage(page) {
  const scans = (await call('GET', '/api/worklist')).map(scan => ({ ...scan, status: statusOf(scan) }));
  const { fault, strays } = await call('GET', '/api/table');
  const view = { key: 'id', direction: 1, limit: ROWS_AT_A_TIME };
  const search = h('input', { type: 'search', placeholder: 'Search', label: 'Search', className: 'bi-grow' });
  const [head, body, count] = [h('tr'), h('tbody'), h('p', { className: 'bi-muted' })];
  const more = button('Show more', () => draw({ limit: view.limit + ROWS_AT_A_TIME }));

  function heading([name, key]) {
    const sorted = key === view.key;
    const ariaSort = sorted ? (view.direction > 0 ? 'ascending' : 'descending') : null;
    return h('th', { ariaSort }, button(name, () => draw({ key, direction: sorted ? -view.direction : 1 })));
  }

  function draw(change) {
    const { key, direction, limit } = Object.assign(view, change);
    const words = search.value.toLowerCase().split(/\s+/);
    const found = scans
      .filter(scan => words.every(word => `${scan.id} ${scan.patient} ${Object.values(scan.details)} ${scan.site} ${scan.status}`.toLowerCase().includes(word)))
      .sort((a, b) => direction * collator.compare(a[key], b[key]));
    fill(head, h('th'), Object.entries(COLUMNS).map(heading), h('th'));
    fill(body, found.slice(0, limit).map(scan => row(scan, page)));
    const corrected = found.filter(scan => scan.state === 'corrected').length;
    fill(count, `${found.length} of ${scans.length} scans shown, ${corrected} corrected`);
    more.hidden = found.length <= limit;
  }

  async function openNext() {
    const { id } = await nextScan();
    if (id) location.assign(editorUrl(id));
    else page.tell('No scan is waiting: all are corrected, taken or set aside.');
  }

  const addFiles = files => upload(files.map(file => [null, [file]]), page);
  const addFolder = files => upload([[files[0].webkitRelativePath.split('/')[0], files]], page);
  search.oninput = () => draw({ limit: ROWS_AT_A_TIME });
  draw();
  return [
    h(
      'div',
      { className: 'bi-row' },
      button('Open next scan', openNext, { className: 'bi-primary' }),
      picker('Add scans', { multiple: true }, addFiles),
      picker('Add a DICOM folder', { webkitdirectory: true }, addFolder),
      search
    ),
    fault && h('p', { className: 'bi-note' }, `${fault} Until then, Train is refused.`),
    strays.length > 0 && h('p', { className: 'bi-muted' }, `No scan is called ${strays.slice(0, 5).join(', ')}, as in scans.csv.`),
    count,
    h('table', {}, h('thead', {}, head), body),
    more,
  ];
}

// Freezing the study under a name, and getting it back.

import { call, HOUR_MS, url } from '../common/api.ts';
import { fill, h, table, warning, when } from '../common/dom.ts';
import { follow } from '../common/following.ts';
import type { SnapshotRow } from '../common/schema';
import type { Page } from './page.ts';

function cells({ name, created, author, scans, alteration }: SnapshotRow) {
  const link = h('a', { href: url('/api/snapshots/zip', { name }), download: `${name}.zip` }, name);
  return [link, when(created), author, String(scans), alteration && warning(alteration)];
}

export const snapshotsPage: Page = (content, { tell }) => {
  const name = h('input', { required: true, maxLength: 64, placeholder: 'E.g. first submission', ariaLabel: 'Name' });
  const take = h('button', { className: 'bi-primary' }, 'Take a snapshot');
  const form = h('form', { className: 'bi-row' }, name, take);
  const list = h('div');
  form.onsubmit = async event => {
    event.preventDefault();
    take.disabled = true;
    tell('Measuring every label…');
    try {
      await call('POST /api/snapshots', { name: name.value.trim() }, undefined, HOUR_MS);
      form.reset();
      tell('');
    } finally {
      take.disabled = false;
      await following.refresh();
    }
  };
  const purpose =
    "A snapshot keeps the study's labels, tables, models and settings as they are now. Its name saves them as a zip.";
  fill(content, h('p', { className: 'bi-muted' }, purpose), form, list);
  const show = (rows: SnapshotRow[]) =>
    fill(list, rows.length > 0 && table(['Snapshot', 'Taken', 'By', 'Scans', ''], rows.toReversed().map(cells)));
  const following = follow(() => call('GET /api/snapshots', {}), show);
  return following;
};

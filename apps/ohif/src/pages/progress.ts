// How much correction each scan needed, site by site, with the model that drafted it marked.

import { call } from '../common/api.ts';
import { fill, h, svg } from '../common/dom.ts';
import { follow } from '../common/following.ts';
import type { Effort } from '../common/schema';
import type { Page } from './page.ts';

interface Measure {
  title: string;
  of(row: Effort): number | null;
  top?: number;
}

const MEASURES: Measure[] = [
  { title: 'Dice against the draft', of: row => row.dice, top: 1 },
  { title: 'Outline drawn, metres', of: row => row.added_path_mm && row.added_path_mm / 1000 },
  { title: 'Minutes of editing', of: row => row.minutes },
];
const PLOT = { left: 30, right: 330, top: 34, bottom: 150 };

function chart(rows: Effort[], measure: Measure) {
  const values = rows.map(measure.of);
  const top = measure.top ?? Math.ceil(Math.max(1, ...values.map(value => value ?? 0)));
  const x = (index: number) => PLOT.left + ((index + 0.5) / rows.length) * (PLOT.right - PLOT.left);
  const y = (value: number) => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top);
  const line = (x1: number, y1: number, x2: number, y2: number) => svg('line', { x1, y1, x2, y2, stroke: '#2b3a67' });
  const levels = [0, top / 2, top].map(value => [
    line(PLOT.left, y(value), PLOT.right, y(value)),
    svg('text', { x: PLOT.left - 4, y: y(value) + 3, 'text-anchor': 'end' }, String(value)),
  ]);
  const models = rows.map(
    (row, index) =>
      row.draft !== rows[index - 1]?.draft && [
        line(x(index - 0.5), PLOT.top - 12, x(index - 0.5), PLOT.bottom),
        svg('text', { x: x(index - 0.5) + 3, y: PLOT.top - 5 }, row.draft ?? 'no draft'),
      ],
  );
  const points = values.map((value, index) => {
    if (value === null) return null;
    const title = svg('title', {}, `${rows[index].scan}: ${value.toFixed(2)}`);
    return svg('circle', { cx: x(index), cy: y(value), r: 3, fill: '#5acce6' }, title);
  });
  return svg(
    'svg',
    { viewBox: '0 0 340 170', class: 'bi-chart', role: 'img', 'aria-label': measure.title },
    svg('text', { x: PLOT.left, y: 11, fill: 'white', 'font-size': 12 }, measure.title),
    svg('text', { x: PLOT.right, y: 165, 'text-anchor': 'end' }, 'scans, in the order they were corrected'),
    levels,
    models,
    points,
  );
}

function charts(rows: Effort[]) {
  if (!rows.length) return h('p', {}, 'Once scans are corrected, this page shows how much work each took.');
  const sites = [...Map.groupBy(rows, row => row.site)].sort(([a], [b]) => a.localeCompare(b));
  const cards = sites.map(([site, own]) => {
    const row = h(
      'div',
      { className: 'bi-row' },
      MEASURES.map(measure => chart(own, measure)),
    );
    return h('section', { className: 'bi-card' }, h('p', { className: 'bi-title' }, site), row);
  });
  return [cards, h('a', { href: '/api/progress.csv' }, 'Save as CSV')];
}

export const progressPage: Page = content =>
  follow(
    () => call('GET /api/progress', {}),
    rows => fill(content, charts(rows)),
  );

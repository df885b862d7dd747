// How much correction each scan needed, site by site, with the model that drafted it marked.

import { call } from '../common/api.js';
import { h, svg } from '../common/dom.js';

const MEASURES = [
  { title: 'Dice against the draft', of: row => row.dice, top: 1 },
  { title: 'Outline drawn, metres', of: row => row.added_path_mm && row.added_path_mm / 1000 },
  { title: 'Minutes of editing', of: row => row.minutes },
];
const PLOT = { left: 30, right: 330, top: 34, bottom: 150 };

function chart(rows, { title, of, top = Math.ceil(Math.max(1, ...rows.map(of))) }) {
  const x = index => PLOT.left + ((index + 0.5) / rows.length) * (PLOT.right - PLOT.left);
  const y = value => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top);
  const line = (x1, y1, x2, y2) => svg('line', { x1, y1, x2, y2, stroke: '#2b3a67' });
  const levels = [0, top / 2, top].map(value => [
    line(PLOT.left, y(value), PLOT.right, y(value)),
    svg('text', { x: PLOT.left - 4, y: y(value) + 3, 'text-anchor': 'end' }, value),
  ]);
  const models = rows.map(
    (row, index) =>
      row.draft !== rows[index - 1]?.draft && [
        line(x(index - 0.5), PLOT.top - 12, x(index - 0.5), PLOT.bottom),
        svg('text', { x: x(index - 0.5) + 3, y: PLOT.top - 5 }, row.draft ?? 'no draft'),
      ]
  );
  const points = rows.map(
    (row, index) =>
      of(row) != null &&
      svg('circle', { cx: x(index), cy: y(of(row)), r: 3, fill: '#5acce6' }, svg('title', {}, `${row.scan}: ${of(row).toFixed(2)}`))
  );
  return svg(
    'svg',
    { viewBox: '0 0 340 170', class: 'bi-chart', role: 'img', 'aria-label': title },
    svg('text', { x: PLOT.left, y: 11, fill: 'white', 'font-size': 12 }, title),
    svg('text', { x: PLOT.right, y: 165, 'text-anchor': 'end' }, 'scans, in the order they were corrected'),
    levels,
    models,
    points
  );
}

export async function progressPage() {
  const rows = await call('GET', '/api/progress');
  if (!rows.length) return h('p', {}, 'Once scans are corrected, this page shows how much work each took.');
  const sites = [...new Set(rows.map(row => row.site))].sort().map(site => {
    const own = rows.filter(row => row.site === site);
    return h(
      'section',
      { className: 'bi-card' },
      h('p', { className: 'bi-title' }, site),
      h('div', { className: 'bi-row' }, MEASURES.map(measure => chart(own, measure)))
    );
  });
  return [sites, h('a', { href: '/api/progress.csv' }, 'Save as CSV')];
}

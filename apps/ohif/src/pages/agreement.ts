// How well the second readings agree with the first.

import { call, HOUR_MS } from '../common/api.ts';
import { fill, h, table } from '../common/dom.ts';
import { follow, NEVER } from '../common/following.ts';
import type { AgreementTables } from '../common/schema';
import type { Page } from './page.ts';

type Figure = number | null | undefined;

const fixed = (value: Figure, digits: number) => value?.toFixed(digits) ?? '–';
const ranged = (value: Figure, low: Figure, high: Figure, digits: number) =>
  fixed(value, digits) + (low == null ? '' : ` (${fixed(low, digits)} to ${fixed(high, digits)})`);

function tables(title: string, { scans, dice, hd95_mm, measures, plots }: AgreementTables) {
  if (!scans) return null;
  return [
    h('p', { className: 'bi-title' }, title),
    h('p', { className: 'bi-muted' }, `Scans read twice: ${scans}`),
    table(
      ['Structure', 'Dice', 'HD95, mm'],
      Object.keys(dice).map(name => [name, fixed(dice[name], 3), fixed(hd95_mm[name], 1)]),
    ),
    table(
      ['Measure', 'Scans', 'ICC(2,1), with its 95% interval', 'Bias, with its limits of agreement'],
      Object.entries(measures).map(([name, { n, icc, icc_low, icc_high, bias, low, high }]) => [
        name.replaceAll(/[._]/g, ' '),
        fixed(n, 0),
        ranged(icc, icc_low, icc_high, 2),
        ranged(bias, low, high, 1),
      ]),
    ),
    plots && h('img', { src: `data:image/png;base64,${plots}`, alt: 'Bland-Altman plots' }),
  ];
}

export const agreementPage: Page = content => {
  fill(content, h('p', { className: 'bi-muted' }, 'Measuring the readings…'));
  const ask = (own: boolean) => call('GET /api/agreement', { own }, undefined, HOUR_MS);
  function show([between, within]: AgreementTables[]) {
    const none = h('p', {}, 'No scan has been read twice yet. An admin asks for second readings with: biatrial reread');
    const found = [tables('Between readers', between), tables('Each reader with themselves', within)];
    fill(content, found.some(Boolean) ? found : none);
  }
  return follow(async () => [await ask(false), await ask(true)], show, NEVER);
};

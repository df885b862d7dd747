// The model versions, newest first. An admin can serve any of them again.

import { call } from '../common/api.js';
import { button, h, when } from '../common/dom.js';

function scores(verdict) {
  const sites = Object.entries(verdict?.sites ?? {}).filter(([, result]) => result.held_out_patients);
  return sites.map(([site, { before, after }]) => {
    const changes = Object.keys(after).map(name => `${name} ${before[name].toFixed(2)} → ${after[name].toFixed(2)}`);
    return h('p', { className: 'bi-muted' }, `Held-out Dice at ${site}: ${changes.join(', ')}`);
  });
}

export async function modelsPage({ isAdmin, reload }) {
  const { versions, sites } = await call('GET', '/api/models');
  return versions.reverse().map(({ number, parent, created, verdict, scans, summary }) => {
    const served = Object.keys(sites).filter(site => sites[site] === number);
    const serve = () => call('POST', '/api/models/serve', { version: number }).then(reload);
    return h(
      'section',
      { className: 'bi-card bi-stack', label: `Model ${number}` },
      h(
        'div',
        { className: 'bi-row' },
        h('span', { className: 'bi-title' }, `Model ${number}`),
        h('span', { className: 'bi-muted bi-grow' }, `${when(created)}, ${parent ? `from model ${parent}` : 'not trained here'}`),
        served.length > 0 && `Served at ${served.join(', ')}`,
        isAdmin && served.length < Object.keys(sites).length && button('Serve everywhere', serve)
      ),
      summary.map(line => h('p', {}, line)),
      scores(verdict),
      scans.length > 0 && h('details', {}, h('summary', {}, `Scans it learned from (${scans.length})`), scans.join(', '))
    );
  });
}

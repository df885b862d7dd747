// The model versions, newest first. An admin can serve any of them again.

import { call } from '../common/api.ts';
import { button, fill, h, when } from '../common/dom.ts';
import { follow } from '../common/following.ts';
import type { ModelRow, ModelTable } from '../common/schema';
import { scoresTable } from '../common/scores.ts';
import type { Page } from './page.ts';

export const modelsPage: Page = (content, { isAdmin }) => {
  function card(version: ModelRow, sites: ModelTable['sites']) {
    const { number, parent, created, scans, summary } = version;
    const served = Object.keys(sites).filter(site => sites[site] === number);
    const serve = () => call('POST /api/models/serve', { version: number }).then(following.refresh);
    const origin = parent ? `from model ${parent}` : 'not trained here';
    return h(
      'section',
      { className: 'bi-card bi-stack', ariaLabel: `Model ${number}` },
      h(
        'div',
        { className: 'bi-row' },
        h('span', { className: 'bi-title' }, `Model ${number}`),
        h('span', { className: 'bi-muted bi-grow' }, `${when(created)}, ${origin}`),
        served.length > 0 && `Served at ${served.join(', ')}`,
        isAdmin && served.length < Object.keys(sites).length && button('Serve everywhere', serve),
      ),
      summary.map(line => h('p', {}, line)),
      scoresTable(version.verdict),
      scans.length > 0 &&
        h('details', {}, h('summary', {}, `Scans it learned from (${scans.length})`), scans.join(', ')),
    );
  }

  function show({ versions, sites, is_frozen }: ModelTable) {
    const freeze = () => call('POST /api/models/freeze', { frozen: !is_frozen }).then(following.refresh);
    const freezing = h(
      'div',
      { className: 'bi-row' },
      isAdmin && button(is_frozen ? 'Unfreeze' : 'Freeze', freeze),
      is_frozen && 'Frozen: training does not change which models are served.',
    );
    fill(
      content,
      freezing,
      versions.toReversed().map(each => card(each, sites)),
    );
  }

  const following = follow(() => call('GET /api/models', {}), show);
  return following;
};

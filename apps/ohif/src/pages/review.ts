// A reviewer's queue, and one scan's readings over one another.

import { call, editorUrl, url } from '../common/api.ts';
import { button, fill, h, table, warning, when } from '../common/dom.ts';
import { follow, NEVER } from '../common/following.ts';
import type { Comparison, Decided, Decision, QueueRow } from '../common/schema';
import type { Page } from './page.ts';

const PICTURES_AT_FIRST = 6;
const ROWS_AT_A_TIME = 100;

const pageOf = (scan?: string) => url('#Review', { scan });

const queuePage: Page = content => {
  function show(rows: QueueRow[], limit = ROWS_AT_A_TIME) {
    if (!rows.length) return void fill(content, h('p', {}, 'Labels come here once they are submitted.'));
    const cells = rows
      .slice(0, limit)
      .map(row => [
        h('a', { href: pageOf(row.id) }, row.id),
        row.site,
        row.state,
        row.by,
        String(row.second_readings || ''),
        row.notes.map(warning),
      ]);
    const waiting = rows.filter(row => row.state === 'corrected').length;
    fill(
      content,
      h('p', { className: 'bi-muted' }, `Awaiting a decision: ${waiting} of ${rows.length}`),
      table(['Scan', 'Site', 'State', 'Labelled by', 'Second readings', ''], cells),
      rows.length > limit && button('Show more', () => show(rows, limit + ROWS_AT_A_TIME)),
    );
  }
  return follow(() => call('GET /api/review/queue', {}), show);
};

/** The slices, of which one place can be pinned. */
function gallery(scan: string, { slices, box }: Comparison, onPin: (place: Decided['place']) => void) {
  const pin = h('span', { className: 'bi-pin' });
  const pictures = h('div', { className: 'bi-gallery' });

  function figure([k, ml]: [number, number]) {
    const picture = h('img', { src: url('/api/review/picture', { scan, k }), loading: 'lazy', alt: `Slice ${k + 1}` });
    const frame = h('div', {}, picture);
    picture.onclick = ({ offsetX, offsetY }) => {
      const shares = [offsetX / picture.clientWidth, offsetY / picture.clientHeight];
      const [i, j] = box.map(([start, stop], n) => Math.min(start + Math.floor(shares[n] * (stop - start)), stop - 1));
      pin.style.cssText = `left: ${100 * shares[0]}%; top: ${100 * shares[1]}%`;
      frame.append(pin);
      onPin([i, j, k]);
    };
    return h(
      'figure',
      {},
      frame,
      h('figcaption', { className: 'bi-muted' }, `Slice ${k + 1}: ${ml.toFixed(1)} ml differ`),
    );
  }

  const more = button(`Show all ${slices.length} slices`, () => {
    pictures.append(...slices.slice(PICTURES_AT_FIRST).map(figure));
    more.remove();
  });
  return [fill(pictures, slices.slice(0, PICTURES_AT_FIRST).map(figure)), slices.length > PICTURES_AT_FIRST && more];
}

const scanPage: Page = (content, { query, tell }) => {
  const scan = query.get('scan') ?? '';
  const comment = h('input', { maxLength: 2000, className: 'bi-grow', ariaLabel: 'Comment' });
  comment.placeholder = 'What should change? Click on a picture to pin this there.';

  function show(found: Comparison) {
    const { revision, state, titles, history } = found;
    const [label, ...others] = titles;
    let place: Decided['place'] = null;

    async function decide(decision: Decision) {
      tell('');
      const given = { revision, decision, comment: comment.value, place: decision === 'returned' ? place : null };
      await call('POST /api/review', { scan }, given).finally(following.refresh);
      comment.value = '';
    }

    async function openNext() {
      const next = (await call('GET /api/review/queue', {})).find(row => row.state === 'corrected' && row.id !== scan);
      location.assign(pageOf(next?.id));
    }

    const decisions =
      state === 'approved'
        ? button('Reopen', () => decide('reopened'))
        : [
            button('Approve', () => decide('approved'), { className: 'bi-primary' }),
            button('Edit', () => location.assign(editorUrl(scan))),
            button('Return', () => decide('returned')),
            comment,
          ];
    fill(
      content,
      h(
        'div',
        { className: 'bi-row' },
        h('span', { className: 'bi-title' }, scan),
        h('span', { className: 'bi-muted bi-grow', id: 'state' }, state),
        button('Next in the queue', openNext),
      ),
      h('div', { className: 'bi-row' }, decisions),
      h(
        'p',
        { className: 'bi-muted' },
        `In colour: ${label}.`,
        others.length > 0 && ` Dashed in white: ${others.join('; ')}.`,
      ),
      gallery(scan, found, pinned => {
        place = pinned;
        comment.focus();
      }),
      table(
        ['When', 'Who', 'What'],
        history.map(step => [when(step.time), step.by, step.what]),
      ),
    );
  }

  // It stays as it was seen, so that nobody approves a revision that arrived while they were looking.
  const following = follow(() => call('GET /api/review', { scan }), show, NEVER);
  return following;
};

export const reviewPage: Page = (content, context) =>
  (context.query.has('scan') ? scanPage : queuePage)(content, context);

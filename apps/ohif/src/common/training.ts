// The Train and Stop buttons, with progress and the outcome.

import { call, messageOf, send } from './api.ts';
import { button, fill, h, note } from './dom.ts';
import { follow } from './following.ts';
import type { JobMessage, Training } from './schema';
import { scoresTable } from './scores.ts';

const POLL_MS = { running: 1000, idle: 5000 };

function timeLeft(seconds: number | null) {
  if (seconds === null) return '';
  return `, ${seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`} left`;
}

export function trainingControls() {
  const minutes = h('input', {
    type: 'number',
    min: '0',
    step: 'any',
    placeholder: 'none',
    ariaLabel: 'Limit, minutes',
  });
  const start = button('Train', () => act('POST', '/train/biatrial', { minutes: Number(minutes.value) }));
  const stop = button('Stop', () => act('DELETE', '/train/'), { hidden: true });
  const bar = h('progress', { max: 100, hidden: true, ariaLabel: 'Training progress' });
  const refusal = h('div', { className: 'bi-hint' });
  const words = h('div', { className: 'bi-muted', id: 'training-status' });
  let latest: JobMessage | null = null;

  async function act(method: string, path: string, body?: object) {
    fill(refusal);
    await send(method, path, body).catch(error => fill(refusal, note(messageOf(error))));
    await following.refresh();
  }

  function show({ job, minutes: usual }: Training) {
    const running = job?.status === 'RUNNING';
    if (job?.id !== latest?.id || job?.status !== latest?.status) fill(refusal);
    latest = job;
    minutes.defaultValue = usual ? String(usual) : '';
    start.hidden = minutes.disabled = running;
    stop.hidden = bar.hidden = !running;
    bar.value = job?.percent ?? 0;
    const lines = running
      ? [`Now ${job.activity}${timeLeft(job.seconds_left)}.`, ...job.cautions]
      : (job?.details ?? []);
    fill(
      words,
      lines.map(line => h('p', {}, line)),
      scoresTable(job?.verdict),
    );
  }

  const ask = () => call('GET /api/training', {});
  const following = follow(ask, show, () => (latest?.status === 'RUNNING' ? POLL_MS.running : POLL_MS.idle));
  const row = h('div', { className: 'bi-row' }, start, stop, 'Limit', minutes, 'min');
  return h('div', { className: 'bi-stack bi-training' }, row, bar, refusal, words, following.trouble);
}

// The Train and Stop buttons, with progress and the outcome.

import { call } from './api.js';
import { button, fill, h } from './dom.js';

const POLL_MS = { running: 1000, idle: 10000 };

function timeLeft(seconds) {
  if (seconds == null) return '';
  return `, ${seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`} left`;
}

export function trainingControls() {
  const minutes = h('input', { type: 'number', min: 0.1, step: 'any', label: 'Minutes to train' });
  const start = button('Train', () => act('POST', '/train/biatrial', { minutes: +minutes.value }));
  const stop = button('Stop', () => act('DELETE', '/train/'), { hidden: true });
  const bar = h('progress', { max: 100, hidden: true, label: 'Training progress' });
  const words = h('div', { className: 'bi-muted', id: 'training-status' });
  let timer, refusal;

  async function act(method, path, body) {
    refusal = await call(method, path, {}, body).then(
      () => null,
      error => error.message
    );
    poll();
  }

  function show({ job, minutes: usual }) {
    const running = job?.status === 'RUNNING';
    minutes.value ||= usual;
    start.hidden = minutes.disabled = running;
    stop.hidden = bar.hidden = !running;
    bar.value = job?.percent ?? 0;
    const progress = running && `Now ${job.activity}${timeLeft(job.seconds_left)}.`;
    fill(words, refusal || progress || job?.details.map(line => h('p', {}, line)));
    return running;
  }

  async function poll() {
    const running = await call('GET', '/api/training').then(show, () => false);
    clearTimeout(timer);
    timer = setTimeout(poll, running ? POLL_MS.running : POLL_MS.idle);
  }

  poll();
  const row = h('div', { className: 'bi-row' }, start, stop, 'for', minutes, 'minutes');
  return h('div', { className: 'bi-stack bi-training' }, row, bar, words);
}

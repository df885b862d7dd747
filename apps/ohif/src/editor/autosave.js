// Keeps work in progress safe. Each edit is written to this browser at once, sent to the server,
// and dropped from the browser when the server has it.

import { call } from '../common/api.js';
import { toBase64 } from './label.js';

const RETRY_MS = 2000;
const LONGEST_PAUSE_MS = 30000; // a longer gap between inputs is not editing

export class Autosave {
  #waiting = null;
  #sending = null;
  #lastInput = 0;

  constructor(scan, onStatus) {
    this.scanId = scan.id;
    this.key = `biatrial ${scan.user} ${scan.digest} ${scan.id}`;
    this.onStatus = onStatus;
    /** {label, minutes} that an earlier visit left, if any. */
    this.found = JSON.parse(localStorage.getItem(this.key)) ?? scan.autosave;
    this.minutes = this.found?.minutes ?? 0;
  }

  /** Count the time since the person's last input. */
  noteInput() {
    const gap = Date.now() - this.#lastInput;
    if (gap < LONGEST_PAUSE_MS) this.minutes += gap / 60000;
    this.#lastInput += gap;
  }

  get isPending() {
    return this.#sending !== null;
  }

  keep(runs) {
    this.#waiting = runs;
    this.#sending ??= this.#send().finally(() => (this.#sending = null));
    try {
      localStorage.setItem(this.key, JSON.stringify({ label: toBase64(runs), minutes: this.minutes }));
    } catch {
      localStorage.removeItem(this.key); // it is full: an older copy must not hide the server's
    }
  }

  /** Stop sending, so that nothing arrives after a submission. Resolves once the line is quiet. */
  async pause() {
    this.#waiting = null;
    await this.#sending;
  }

  /** The edits have been submitted. */
  clear() {
    localStorage.removeItem(this.key);
    this.minutes = 0;
  }

  async #send() {
    while (this.#waiting) {
      const runs = this.#waiting;
      try {
        await call('PUT', '/api/autosave', { scan: this.scanId, minutes: this.minutes }, runs);
        if (this.#waiting !== runs) continue;
        this.#waiting = null;
        localStorage.removeItem(this.key);
        this.onStatus('Edits are kept, but not yet submitted.');
      } catch (error) {
        this.onStatus(`${error.message} Your edits are kept in this browser.`);
        await new Promise(resolve => setTimeout(resolve, RETRY_MS));
      }
    }
  }
}

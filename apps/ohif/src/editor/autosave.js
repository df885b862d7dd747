// Keeps work in progress safe. Each edit is written to this browser at once, sent to the server,
// and dropped from the browser when the server has it.

import { call } from '../common/api.js';

const RETRY_MS = 2000;
const LONGEST_PAUSE_MS = 30000; // a longer gap between inputs is not editing
const UNSENT = 'biatrial unsent ';
const TAB = 'biatrial checkout';

/** Make a checkout, once the server has whatever an earlier visit could not send. */
export async function openScan(scan, resume = sessionStorage.getItem(TAB), despite = null) {
  for (const key of Object.keys(localStorage).filter(name => name.startsWith(UNSENT))) {
    const unsent = localStorage.getItem(key);
    const sent = call('PUT', '/api/autosave', { checkout: key.slice(UNSENT.length) }, JSON.parse(unsent));
    // Another person's edits are refused, and wait for them. A purged scan's are not found.
    const isDone = await sent.then(() => true, error => error.status === 404);
    if (isDone && localStorage.getItem(key) === unsent) localStorage.removeItem(key);
  }
  const opened = await call('POST', '/api/open', { scan, resume, despite });
  sessionStorage.setItem(TAB, opened.checkout);
  return opened;
}

export class Autosave {
  #waiting = null;
  #sending = null;
  #lastInput = 0;
  #sequence = 0;

  constructor(scan, onStatus) {
    this.checkout = scan.checkout;
    this.onStatus = onStatus;
    this.minutes = scan.resumed?.minutes ?? 0;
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

  keep(work) {
    this.#waiting = this.#stored(work);
    this.#sending ??= this.#send().finally(() => (this.#sending = null));
  }

  async submit(work) {
    const edits = this.#stored(work);
    this.#waiting = null;
    try {
      const reply = await call('PUT', '/api/label', { checkout: this.checkout }, edits);
      localStorage.removeItem(UNSENT + this.checkout);
      return reply;
    } catch (error) {
      this.keep(work);
      throw error;
    }
  }

  #stored(work) {
    const edits = { ...work, minutes: this.minutes, sequence: ++this.#sequence };
    try {
      localStorage.setItem(UNSENT + this.checkout, JSON.stringify(edits));
    } catch {
      localStorage.removeItem(UNSENT + this.checkout); // it is full
    }
    return edits;
  }

  async #send() {
    while (this.#waiting) {
      const edits = this.#waiting;
      try {
        await call('PUT', '/api/autosave', { checkout: this.checkout }, edits);
        if (this.#waiting !== edits) continue;
        this.#waiting = null;
        localStorage.removeItem(UNSENT + this.checkout);
        this.onStatus('Edits are kept, but not yet submitted.');
      } catch (error) {
        this.onStatus(`${error.message} Your edits are kept in this browser.`);
        await new Promise(resolve => setTimeout(resolve, RETRY_MS));
      }
    }
  }
}

// Keeps work in progress safe. Each edit is written to this browser at once, sent to the server,
// and dropped from the browser when the server has it.

import { call, messageOf, statusOf } from '../common/api.ts';
import type { Edits, OpenedMessage, WorkMessage } from '../common/schema';

const RETRY_MS = 2000;
const PATIENCE_MS = 45_000;
const LONGEST_PAUSE_MS = 30_000; // a longer gap between inputs is not editing
const UNSENT = 'biatrial unsent ';
const TAB = 'biatrial checkout';

/** Make a checkout, once the server has whatever an earlier visit could not send. */
export async function openScan(scan: string, resume = sessionStorage.getItem(TAB), despite?: number) {
  for (const [key, unsent] of Object.entries<string>(localStorage).filter(([name]) => name.startsWith(UNSENT))) {
    const sent = call('PUT /api/autosave', { checkout: key.slice(UNSENT.length) }, JSON.parse(unsent), PATIENCE_MS);
    // Another person's edits are refused, and wait for them. A purged scan's are not found.
    const isDone = await sent.then(
      () => true,
      error => statusOf(error) === 404,
    );
    if (isDone && localStorage.getItem(key) === unsent) localStorage.removeItem(key);
  }
  const opened = await call('POST /api/open', { scan, resume, despite });
  sessionStorage.setItem(TAB, opened.checkout);
  return opened;
}

export class Autosave {
  readonly #checkout: string;
  readonly #onStatus: (status: string) => void;
  #minutes: number;
  #waiting: Edits | null = null;
  #isSending = false;
  #isInBrowser = false;
  #lastInput = 0;
  #sequence = 0;

  constructor(scan: Pick<OpenedMessage, 'checkout' | 'resumed'>, onStatus: (status: string) => void) {
    this.#checkout = scan.checkout;
    this.#onStatus = onStatus;
    this.#minutes = scan.resumed?.minutes ?? 0;
  }

  /** Count the time since the person's last input. */
  noteInput() {
    const gap = Date.now() - this.#lastInput;
    if (gap < LONGEST_PAUSE_MS) this.#minutes += Math.max(gap, 0) / 60_000;
    this.#lastInput += gap;
  }

  get isPending() {
    return this.#waiting !== null;
  }

  keep(work: WorkMessage) {
    this.#waiting = this.#stored(work);
    if (!this.#isSending) void this.#send();
  }

  async submit(work: WorkMessage) {
    const edits = this.#stored(work);
    this.#waiting = null;
    try {
      const reply = await call('PUT /api/label', { checkout: this.#checkout }, edits, PATIENCE_MS);
      localStorage.removeItem(UNSENT + this.#checkout);
      return reply;
    } catch (error) {
      this.keep(work);
      throw error;
    }
  }

  #stored(work: WorkMessage): Edits {
    const edits = { ...work, minutes: this.#minutes, sequence: ++this.#sequence };
    try {
      localStorage.setItem(UNSENT + this.#checkout, JSON.stringify(edits));
      this.#isInBrowser = true;
    } catch {
      localStorage.removeItem(UNSENT + this.#checkout); // it is full
      this.#isInBrowser = false;
    }
    return edits;
  }

  async #send() {
    this.#isSending = true;
    while (this.#waiting) {
      const edits = this.#waiting;
      try {
        await call('PUT /api/autosave', { checkout: this.#checkout }, edits, PATIENCE_MS);
        if (this.#waiting !== edits) continue;
        this.#waiting = null;
        localStorage.removeItem(UNSENT + this.#checkout);
        this.#onStatus('Edits are kept, but not yet submitted.');
      } catch (error) {
        if (!this.#waiting) break; // a submission has taken their place
        const where = this.#isInBrowser
          ? 'Your edits are kept in this browser.'
          : 'Keep this tab open: it has your edits.';
        this.#onStatus(`${messageOf(error)} ${where}`);
        await new Promise(resolve => setTimeout(resolve, RETRY_MS));
      }
    }
    this.#isSending = false;
  }
}

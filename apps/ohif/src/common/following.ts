// Keeping a part of a page in step with the server.

import { messageOf } from './api.ts';
import { fill, h } from './dom.ts';

export interface Following {
  /** Says so while the server cannot be asked. */
  trouble: HTMLElement;
  refresh(): Promise<void>;
  stop(): void;
}

/** The pause for what is asked once, and then only if that fails or on `refresh`. */
export const NEVER = () => null;

const PAUSE_MS = 4000;

/** Ask now and again, and show each reply that differs from the last. */
export function follow<T>(
  ask: () => Promise<T>,
  show: (reply: T) => void,
  pauseMs = (): number | null => PAUSE_MS,
): Following {
  const trouble = h('p', { className: 'bi-note', role: 'status', hidden: true });
  let timer: ReturnType<typeof setTimeout> | undefined;
  let shown: string | undefined;
  let newest = 0;

  async function refresh() {
    const turn = ++newest;
    clearTimeout(timer);
    try {
      const reply = await ask();
      if (turn !== newest) return;
      if (JSON.stringify(reply) !== shown) show(reply);
      shown = JSON.stringify(reply);
      trouble.hidden = true;
    } catch (error) {
      if (turn !== newest) return;
      fill(trouble, `${messageOf(error)} What is shown may be out of date.`).hidden = false;
    }
    const pause = trouble.hidden ? pauseMs() : PAUSE_MS;
    if (pause === null) return;
    // A tab that nobody is looking at asks nothing: it gets no frames.
    timer = setTimeout(() => requestAnimationFrame(() => turn === newest && void refresh()), pause);
  }

  void refresh();
  return { trouble, refresh, stop: () => newest++ };
}

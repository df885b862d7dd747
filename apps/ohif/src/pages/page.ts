import type { Following } from '../common/following.ts';

export interface Context {
  /** Put a message at the top of the page; an empty one clears it. */
  tell(text: string): void;
  isAdmin: boolean;
  /** What follows the page's name in the address. */
  query: URLSearchParams;
}

/** Fills an element, and keeps it current. */
export type Page = (content: HTMLElement, context: Context) => Following;

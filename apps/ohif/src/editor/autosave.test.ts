import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Autosave, openScan } from './autosave.ts';

const work = (label: string) => ({ label, painted: '' });
const unsent = () => Object.values<string>(localStorage).map(text => JSON.parse(text).label);

/** As in a browser, its items are its only enumerable properties. */
class Store {
  [name: string]: unknown;
  getItem(key: string) {
    return this[key] ?? null;
  }
  setItem(key: string, value: string) {
    this[key] = value;
  }
  removeItem(key: string) {
    delete this[key];
  }
}

let received: { address: string; label?: string; sequence?: number; minutes?: number }[];
let status: number | 'unreachable';
let said: string[];
const autosave = () => new Autosave({ checkout: 'one', resumed: null }, text => said.push(text));

beforeEach(() => {
  [received, status, said] = [[], 200, []];
  vi.useFakeTimers();
  vi.stubGlobal('localStorage', new Store());
  vi.stubGlobal('sessionStorage', new Store());
  vi.stubGlobal('fetch', async (address: string, { body }: { body?: string }) => {
    if (status === 'unreachable') throw new TypeError('Failed to fetch');
    received.push({ address, ...JSON.parse(body ?? '{}') });
    return Response.json({ checkout: 'two', detail: 'No.' }, { status: address.includes('open') ? 200 : status });
  });
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test('edits wait in the browser while the server is away, and then only the newest is sent', async () => {
  status = 'unreachable';
  const saving = autosave();
  for (const label of ['a', 'b', 'c']) saving.keep(work(label));
  await vi.advanceTimersByTimeAsync(5000);
  expect([unsent(), saving.isPending]).toEqual([['c'], true]);
  expect(said.at(-1)).toBe('The server cannot be reached. Your edits are kept in this browser.');
  status = 200;
  await vi.advanceTimersByTimeAsync(5000);
  expect(received).toMatchObject([{ label: 'c', sequence: 3 }]);
  expect([unsent(), saving.isPending]).toEqual([[], false]);
});

test('a full browser is not said to keep anything', async () => {
  status = 'unreachable';
  vi.spyOn(Store.prototype, 'setItem').mockThrow(new Error('full'));
  autosave().keep(work('a'));
  await vi.advanceTimersByTimeAsync(1);
  expect(said).toEqual(['The server cannot be reached. Keep this tab open: it has your edits.']);
});

test('a refused submission is kept', async () => {
  status = 409;
  await expect(autosave().submit(work('a'))).rejects.toThrow('No.');
  expect(unsent()).toEqual(['a']);
});

test.for([
  [200, []],
  [404, []],
  [409, ['a']],
] as const)('opening sends what an earlier visit could not: %i', async ([reply, left]) => {
  localStorage.setItem('biatrial unsent one', JSON.stringify(work('a')));
  status = reply;
  await openScan('scan');
  await openScan('scan');
  expect(received.slice(0, 2)).toMatchObject([
    { address: '/api/autosave?checkout=one', label: 'a' },
    { address: '/api/open?scan=scan' },
  ]);
  expect(received.at(-1)?.address).toBe('/api/open?scan=scan&resume=two');
  expect(unsent()).toEqual(left);
});

test('a pause of over 30 seconds is not editing', async () => {
  const saving = autosave();
  for (const seconds of [0, 20, 600, 10]) {
    vi.advanceTimersByTime(seconds * 1000);
    saving.noteInput();
  }
  await saving.submit(work('a'));
  expect(received[0].minutes).toBeCloseTo(0.5);
});

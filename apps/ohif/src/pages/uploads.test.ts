import { expect, test } from 'vitest';
import { grouped } from './uploads.ts';

test('a header goes with its data, and all that is no whole scan is one series', () => {
  const names = ['a.NII.gz', 'IM0001', 'b.raw.gz', 'b.nhdr', 'c.zip', '2.dcm'];
  const { scans, rest } = grouped(names.map(name => new File([], name)));
  expect([...scans, rest].map(files => files.map(file => file.name))).toEqual([
    ['a.NII.gz'],
    ['b.nhdr', 'b.raw.gz'],
    ['c.zip'],
    ['IM0001', '2.dcm'],
  ]);
});

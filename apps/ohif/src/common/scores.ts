import { table } from './dom.ts';
import type { Verdict } from './schema';

/** Dice on held-out patients, before and after a training run: a row for each site that has any. */
export function scoresTable(verdict: Verdict | null | undefined) {
  const sites = Object.entries(verdict?.sites ?? {}).filter(([, result]) => result.held_out_patients);
  if (!sites.length) return null;
  const structures = [...new Set(sites.flatMap(([, { after = {} }]) => Object.keys(after)))];
  const rows = sites.map(([site, { held_out_patients, before = {}, after = {} }]) => {
    const changes = structures.map(name => name in after && `${before[name].toFixed(2)} → ${after[name].toFixed(2)}`);
    return [site, String(held_out_patients), ...changes];
  });
  return table(['Held-out Dice', 'Patients', ...structures], rows, 'bi-muted bi-scores');
}

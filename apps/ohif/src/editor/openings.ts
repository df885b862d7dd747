// Valves and vein ends as handles: where a disc meets a slice, and what dragging there does to it.

import type { Anatomy, Marks, Plane } from '../common/schema';
import { type Axis, cross, dot, type Grid, plus, unit, type Vector } from './geometry.ts';
import { type Handle, state } from './state.ts';

const TITLES: Partial<Record<Handle['name'], string>> = { svc: 'SVC', ivc: 'IVC' };

/** Those that have a handle: all but the appendages. */
export const NAMES: Handle['name'][] = [
  'mitral_valve',
  'tricuspid_valve',
  'left_superior_vein',
  'left_inferior_vein',
  'right_superior_vein',
  'right_inferior_vein',
  'svc',
  'ivc',
];

export const titleOf = (name: Handle['name']) => TITLES[name] ?? name.replaceAll('_', ' ');

/** Those that the person has placed, and the others as they were found. */
export function anatomy(): Anatomy {
  const { anatomy: stored, placed } = state.open?.label.facts.marks ?? {};
  if (!stored || !placed || !state.found) return stored ?? state.found ?? {};
  const shown = placed.reduce(without, state.found);
  const others = NAMES.filter(name => !placed.includes(name));
  return joined(others.reduce(without, stored), shown);
}

/** The marks, after the person has placed one more. */
export function placing({ anatomy: stored, placed }: Marks, name: Handle['name'], after: Anatomy): Marks {
  return { anatomy: after, placed: stored && !placed ? null : [...new Set([...(placed ?? []), name])] };
}

export const joined = (a: Anatomy, b: Anatomy): Anatomy => ({
  ...a,
  openings: { ...a.openings, ...b.openings },
  ends: { ...a.ends, ...b.ends },
});

export function without(known: Anatomy, name: Handle['name']): Anatomy {
  const { openings, ends, accessory } = structuredClone(known);
  for (const planes of [openings, ends, accessory]) delete planes?.[name];
  return { openings, ends, accessory };
}

/** Those on show, with the one being dragged where it is now. */
export function handles(): Handle[] {
  if (state.tool !== 'Openings' || state.viewing) return [];
  const all = (['openings', 'ends'] as const).flatMap(kind =>
    Object.entries(anatomy()[kind] ?? {}).map(([name, plane]) => ({ kind, name, plane }) as Handle),
  );
  return all
    .filter(({ kind, name }) => kind === 'ends' || name.endsWith('valve'))
    .map(each => (each.name === state.dragged?.name ? state.dragged : each));
}

/** The ends of the line in which a disc meets a slice, in the world. */
export function chord({ centre, normal, radius_mm }: Plane, grid: Grid, axis: Axis, slice: number) {
  const cutting = grid.plane(axis, slice);
  const along = unit(cross(normal, cutting.normal));
  const towards = cross(along, normal);
  const offset = dot(plus(cutting.centre, centre, -1), cutting.normal) / dot(towards, cutting.normal);
  if (!(Math.abs(offset) < radius_mm)) return null;
  const [middle, half] = [plus(centre, towards, offset), Math.sqrt(radius_mm ** 2 - offset ** 2)];
  return [plus(middle, along, -half), plus(middle, along, half)];
}

/** The disc, slid along its normal by as much of a drag as goes that way. */
export function slid(plane: Plane, from: Vector, to: Vector): Plane {
  return { ...plane, centre: plus(plane.centre, plane.normal, dot(plus(to, from, -1), plane.normal)) };
}

/** The disc, turned about a pivot as a drag turns about it. */
export function tilted(plane: Plane, pivot: Vector, from: Vector, to: Vector): Plane {
  const [a, b] = [from, to].map(point => unit(plus(point, pivot, -1)));
  const [sine, cosine] = [cross(a, b), dot(a, b)];
  if (!(cosine > 0)) return plane;
  const turned = (v: Vector) => plus(plus(v, cross(sine, v)), cross(sine, cross(sine, v)), 1 / (1 + cosine));
  return { ...plane, centre: plus(pivot, turned(plus(plane.centre, pivot, -1))), normal: turned(plane.normal) };
}

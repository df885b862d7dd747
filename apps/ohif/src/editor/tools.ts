// The tools. Those that the server works out are one undo step each.

import { call } from '../common/api.ts';
import type { Routes, Stroke } from '../common/schema';
import type { Step } from './label.ts';
import { inBase64 } from './runs.ts';
import { type Open, state } from './state.ts';

export type ServerTool = Routes['PUT /api/tools/{tool}']['query']['tool'];
export type PointerTool = (typeof BRUSHES)[number] | keyof typeof AIMED | (typeof VIEW_TOOLS)[number] | 'Openings';

export const BRUSHES = ['Brush', 'Eraser', 'Lasso'] as const;
export const VIEW_TOOLS = ['Crosshairs', 'Pan', 'Contrast'] as const;
/** Those that are aimed with the pointer, and their names on the server. */
export const AIMED = { Push: 'click', 'Close gap': 'close', Island: 'island', Cut: 'cut' } as const;

export const HINTS: Partial<Record<PointerTool, string>> = {
  Push: 'Click or scribble in the middle of an error. With Alt: this is not that structure.',
  'Close gap': "Click where a cavity's edge has no wall.",
  Island: 'Click on a stray piece to remove it.',
  Cut: 'Drag right across a valve or a vein.',
  Openings: 'Drag a line by its middle, or tilt it by an end. Alt-click closes it.',
};

export const isCavity = (value: number) => value > 2;

/** The label as a tool is told of it. `steps` are the strokes that it should carry on. */
export function strokeOf({ label }: Open, steps: Step[] = []): Stroke {
  const work = label.toWork();
  return {
    label: work.label,
    drawn: work.painted,
    before: inBase64(label.without(steps)),
    planes: label.facts.marks.planes ?? [],
    structure: state.structure,
    walls_follow: state.wallsFollow,
    tilt_degrees: state.tilt,
    wall_mm: state.wallMm,
  };
}

/** Ask what a tool would change: each voxel's index times 8, plus its new value. */
export const changesBy = (tool: ServerTool, open: Open, steps: Step[], options: Partial<Stroke> = {}) =>
  call('PUT /api/tools/{tool}', { tool, scan: open.scan.id }, { ...strokeOf(open, steps), ...options });

// Made by npm run types, from the models of the server.

/**
 * Where a body ends: at a valve, a vein's ostium or an appendage's neck.
 */
export type Opening =
  | 'mitral_valve'
  | 'left_appendage'
  | 'right_superior_vein'
  | 'right_inferior_vein'
  | 'left_superior_vein'
  | 'left_inferior_vein'
  | 'tricuspid_valve'
  | 'right_appendage'
  | 'svc'
  | 'ivc';
/**
 * A labelled part of the atria. Background is 0.
 */
export type Structure = 1 | 2 | 3 | 4;
/**
 * What a user may do.
 */
export type Role = 'annotator' | 'reviewer' | 'admin';
/**
 * A scan's place in the work.
 */
export type State = 'new' | 'drafted' | 'taken' | 'corrected' | 'returned' | 'approved' | 'set aside' | 'unreadable';
/**
 * What a reviewer says of a revision.
 */
export type Decision = 'approved' | 'returned' | 'reopened';
/**
 * MONAI Label's words for a job's state.
 */
export type JobStatus = 'RUNNING' | 'DONE' | 'ERROR' | 'STOPPED';
/**
 * What a site's result rests on.
 */
export type Evidence = 'validated' | 'provisional' | 'not yet validated';

export interface Routes {
  'POST /api/open': {
    query: {
      scan: string;
      resume?: string | null;
      despite?: number | null;
    };
    reply: OpenedMessage;
  };
  'GET /api/beside': {
    query: {
      scan: string;
    };
    reply: BesideMessage;
  };
  'PUT /api/autosave': {
    query: {
      checkout: string;
    };
    reply: null;
    body: Edits;
  };
  'DELETE /api/autosave': {
    query: {
      checkout: string;
    };
    reply: null;
  };
  'PUT /api/label': {
    query: {
      checkout: string;
    };
    reply: Submitted;
    body: Edits;
  };
  'GET /api/label': {
    query: {
      scan: string;
      revision?: number | null;
    };
    reply: WorkMessage;
  };
  'PUT /api/tools/{tool}': {
    query: {
      tool:
        | 'refine'
        | 'interpolate'
        | 'follow'
        | 'click'
        | 'close'
        | 'island'
        | 'cut'
        | 'opening'
        | 'smooth'
        | 'rebuild';
      scan: string;
    };
    reply: number[];
    body: Stroke;
  };
  'PUT /api/openings': {
    query: {
      scan: string;
    };
    reply: Anatomy;
    body: Stroke;
  };
  'PUT /api/problem': {
    query: {
      scan: string;
    };
    reply: Problem | null;
    body: Stroke;
  };
  'GET /api/overlay': {
    query: {
      scan: string;
      name: 'enhancement' | 'uncertainty';
    };
    reply: string;
  };
  'POST /api/confirm': {
    query: {
      scan: string;
      revision: number;
    };
    reply: null;
  };
  'GET /api/report': {
    query: {
      scan: string;
    };
    reply: null;
  };
  'GET /auth/': {
    query: {
      [k: string]: never;
    };
    reply: Standing;
  };
  'POST /auth/token': {
    query: {
      [k: string]: never;
    };
    reply: {
      [k: string]: string;
    };
  };
  'DELETE /auth/token': {
    query: {
      [k: string]: never;
    };
    reply: null;
  };
  'PUT /auth/password': {
    query: {
      [k: string]: never;
    };
    reply: {
      [k: string]: string;
    };
  };
  'GET /auth/token/valid': {
    query: {
      [k: string]: never;
    };
    reply: {
      [k: string]: boolean;
    };
  };
  'GET /api/review/queue': {
    query: {
      [k: string]: never;
    };
    reply: QueueRow[];
  };
  'GET /api/review': {
    query: {
      scan: string;
    };
    reply: Comparison;
  };
  'POST /api/review': {
    query: {
      scan: string;
    };
    reply: null;
    body: Decided;
  };
  'GET /api/review/picture': {
    query: {
      scan: string;
      k: number;
    };
    reply: null;
  };
  'GET /api/agreement': {
    query: {
      /**
       * @default false
       */
      own?: boolean;
    };
    reply: AgreementTables;
  };
  'GET /api/snapshots': {
    query: {
      [k: string]: never;
    };
    reply: SnapshotRow[];
  };
  'POST /api/snapshots': {
    query: {
      name: string;
    };
    reply: null;
  };
  'GET /api/snapshots/zip': {
    query: {
      name: string;
    };
    reply: null;
  };
  'GET /api/worklist': {
    query: {
      [k: string]: never;
    };
    reply: WorklistRow[];
  };
  'GET /api/table': {
    query: {
      [k: string]: never;
    };
    reply: TableReading;
  };
  'POST /api/next': {
    query: {
      after?: string | null;
    };
    reply: NextScan;
  };
  'POST /api/release': {
    query: {
      scan: string;
      /**
       * @default false
       */
      anyones?: boolean;
    };
    reply: null;
  };
  'POST /api/set-aside': {
    query: {
      scan: string;
      reason?: string | null;
    };
    reply: null;
  };
  'GET /api/thumbnail': {
    query: {
      scan: string;
    };
    reply: null;
  };
  'GET /api/training': {
    query: {
      [k: string]: never;
    };
    reply: Training;
  };
  'GET /api/models': {
    query: {
      [k: string]: never;
    };
    reply: ModelTable;
  };
  'POST /api/models/serve': {
    query: {
      version: number;
      site?: string | null;
    };
    reply: null;
  };
  'POST /api/models/freeze': {
    query: {
      /**
       * @default true
       */
      frozen?: boolean;
    };
    reply: null;
  };
  'GET /api/progress': {
    query: {
      [k: string]: never;
    };
    reply: Effort[];
  };
  'GET /api/progress.csv': {
    query: {
      [k: string]: never;
    };
    reply: null;
  };
}
/**
 * A checkout.
 */
export interface OpenedMessage {
  id: string;
  study: string;
  shape: [number, number, number];
  affine: number[][];
  box: [number, number][];
  window: [number, number];
  source: string;
  site: string;
  user: string;
  checkout: string;
  is_blind: boolean;
  pin: Pin | null;
  visits: Visit[];
  voxel_ml: number;
  uncertain_slice: number | null;
  structures: StructureMessage[];
  given: WorkMessage;
  resumed: UnsubmittedMessage | null;
  others: UnsubmittedMessage[];
  revisions: RevisionMessage[];
  notes: string[];
}
/**
 * A reviewer's comment on a place.
 */
export interface Pin {
  place: [number, number, number];
  reviewer: string;
  comment: string;
}
/**
 * Another scan of the patient.
 */
export interface Visit {
  id: string;
  details: {
    [k: string]: string;
  };
}
/**
 * One of the four.
 */
export interface StructureMessage {
  value: number;
  name: string;
  colour: [number, number, number];
}
/**
 * A label, with what a person has done to it.
 */
export interface WorkMessage {
  label: string;
  painted: string;
  /**
   * @default {"planes":[]}
   */
  marks?: Marks;
  restored?: Restored | null;
}
/**
 * What a person has said of a label, besides its voxels.
 */
export interface Marks {
  /**
   * @default []
   */
  planes?: Plane[];
  anatomy?: Anatomy | null;
  placed?: Opening[] | null;
}
/**
 * A disc, in RAS millimetres. Its normal points away from the body.
 */
export interface Plane {
  centre: [number, number, number];
  normal: [number, number, number];
  radius_mm: number;
}
/**
 * The openings of a label. One that is absent, or outside the scan, has no entry.
 */
export interface Anatomy {
  openings?: {
    mitral_valve?: Plane;
    left_appendage?: Plane;
    right_superior_vein?: Plane;
    right_inferior_vein?: Plane;
    left_superior_vein?: Plane;
    left_inferior_vein?: Plane;
    tricuspid_valve?: Plane;
    right_appendage?: Plane;
    svc?: Plane;
    ivc?: Plane;
  };
  ends?: {
    mitral_valve?: Plane;
    left_appendage?: Plane;
    right_superior_vein?: Plane;
    right_inferior_vein?: Plane;
    left_superior_vein?: Plane;
    left_inferior_vein?: Plane;
    tricuspid_valve?: Plane;
    right_appendage?: Plane;
    svc?: Plane;
    ivc?: Plane;
  };
  accessory?: {
    mitral_valve?: Plane;
    left_appendage?: Plane;
    right_superior_vein?: Plane;
    right_inferior_vein?: Plane;
    left_superior_vein?: Plane;
    left_inferior_vein?: Plane;
    tricuspid_valve?: Plane;
    right_appendage?: Plane;
    svc?: Plane;
    ivc?: Plane;
  };
}
/**
 * The revision or draft that a person has put in place of the label that they were given.
 */
export interface Restored {
  revision?: number | null;
  draft?: number | null;
}
/**
 * A person's edits in an earlier checkout.
 */
export interface UnsubmittedMessage {
  checkout: string;
  work: WorkMessage;
  saved: number;
  minutes: number;
  source: string;
  is_stale: boolean;
}
/**
 * A submitted label.
 */
export interface RevisionMessage {
  number: number;
  author: string;
  created: number;
  needs_confirmation: boolean;
}
/**
 * A scan to look at, beside the one that is open.
 */
export interface BesideMessage {
  id: string;
  study: string;
  shape: [number, number, number];
  affine: number[][];
  box: [number, number][];
  window: [number, number];
  source: string;
  label: string;
}
/**
 * An autosave or a submission.
 */
export interface Edits {
  label: string;
  painted: string;
  /**
   * @default {"planes":[]}
   */
  marks?: Marks;
  restored?: Restored | null;
  minutes: number;
  sequence: number;
}
/**
 * The reply to a submission.
 */
export interface Submitted {
  revision: number;
  source: string;
  revisions: RevisionMessage[];
  notes: string[];
}
/**
 * Labels and masks are run-length encoded, and points are voxel indices in their order.
 */
export interface Stroke {
  label: string;
  drawn: string;
  before: string;
  /**
   * @maxItems 10000
   * @default []
   */
  points?: [number, number, number][];
  planes?: Plane[] | null;
  /**
   * @default 2
   */
  axis?: 0 | 1 | 2;
  move?: Move | null;
  adding?: Opening | null;
  /**
   * @default 3
   */
  wall_mm?: number;
  /**
   * @default 1
   */
  structure?: Structure;
  /**
   * @default true
   */
  inside?: boolean;
  /**
   * @default true
   */
  walls_follow?: boolean;
  /**
   * @default 0
   */
  tilt_degrees?: number;
}
/**
 * A valve or the end of a vein, dragged or, with no `end`, closed.
 */
export interface Move {
  opening: Opening;
  start: Plane;
  end: Plane | null;
}
/**
 * A place to look at, as voxel indices, and why.
 */
export interface Problem {
  place: [number, number, number];
  reason: string;
}
/**
 * Whether clients must log in, and who has. The last two are MONAI Label's.
 */
export interface Standing {
  enabled: boolean;
  user: User | null;
  /**
   * @default "biatrial"
   */
  client_id?: string;
  /**
   * @default ""
   */
  realm?: string;
}
/**
 * Who is making a request.
 */
export interface User {
  name: string;
  role: Role;
}
/**
 * A labelled scan.
 */
export interface QueueRow {
  id: string;
  site: string;
  state: State;
  by: string;
  second_readings: number;
  notes: string[];
}
/**
 * A scan's newest label beside its other readings or, with none, beside its draft.
 */
export interface Comparison {
  revision: number;
  state: State;
  titles: string[];
  slices: [number, number][];
  box: [number, number][];
  history: Step[];
}
/**
 * Something that a person did to a scan.
 */
export interface Step {
  time: number;
  by: string;
  what: string;
}
/**
 * A reviewer's decision on the revision that they have looked at.
 */
export interface Decided {
  revision: number;
  decision: Decision;
  /**
   * @default ""
   */
  comment?: string;
  place?: [number, number, number] | null;
}
/**
 * Between first and second readings.
 */
export interface AgreementTables {
  scans: number;
  dice: {
    [k: string]: number;
  };
  hd95_mm: {
    [k: string]: number;
  };
  measures: {
    [k: string]: {
      [k: string]: number | null;
    };
  };
  plots: string;
}
/**
 * The study, as it was frozen.
 */
export interface SnapshotRow {
  name: string;
  created: number;
  author: string;
  scans: number;
  alteration: string | null;
}
/**
 * One scan.
 */
export interface WorklistRow {
  id: string;
  patient: string;
  site: string;
  split: string;
  details: {
    [k: string]: string;
  };
  state: State;
  by: string | null;
  reason: string | null;
  notes: string[];
}
/**
 * How the manifest was understood.
 */
export interface TableReading {
  fault: string | null;
  headings: {
    [k: string]: string;
  };
  strays: string[];
}
/**
 * The scan to open, and why. It has no ID if none is left.
 */
export interface NextScan {
  id?: string | null;
  /**
   * @default ""
   */
  reason?: string;
}
/**
 * The latest job, and the usual limit in minutes, which is 0 for none.
 */
export interface Training {
  job: JobMessage | null;
  minutes: number;
}
/**
 * What the pages show of a training job.
 */
export interface JobMessage {
  id: string;
  status: JobStatus;
  activity: string;
  percent: number;
  seconds_left: number | null;
  details: string[];
  cautions: string[];
  verdict: Verdict | null;
}
/**
 * The gate's finding on a candidate.
 */
export interface Verdict {
  sites: {
    [k: string]: SiteResult;
  };
}
/**
 * How a candidate compared, at one site, with the version that was served there.
 */
export interface SiteResult {
  passed: boolean;
  evidence: Evidence;
  held_out_patients: number;
  /**
   * @default 0
   */
  repeats?: number;
  /**
   * @default {}
   */
  before?: {
    [k: string]: number;
  };
  /**
   * @default {}
   */
  after?: {
    [k: string]: number;
  };
  /**
   * @default true
   */
  has_corrections?: boolean;
  /**
   * @default false
   */
  spoils?: boolean;
}
/**
 * Every version, and the one that each site is served.
 */
export interface ModelTable {
  versions: ModelRow[];
  sites: {
    [k: string]: number;
  };
  is_frozen: boolean;
}
/**
 * One version.
 */
export interface ModelRow {
  number: number;
  parent: number | null;
  created: number;
  verdict: Verdict | null;
  scans: string[];
  summary: string[];
}
/**
 * All the work on one scan: its newest label against its draft, and everybody's minutes.
 */
export interface Effort {
  time: string;
  scan: string;
  site: string;
  revision: number;
  author: string;
  draft: string | null;
  dice: number | null;
  added_path_mm: number | null;
  minutes: number | null;
}

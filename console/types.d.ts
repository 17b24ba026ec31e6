// The parts of the API's answers that the console reads. /docs describes them.

export type Kind = "Cluster" | "Mesh";
export type Phase = "Provisioning" | "Ready" | "Updating" | "Failed" | "Deleting";
export type JobState = "queued" | "running" | "succeeded" | "failed" | "cancelled";
export type StepState = "pending" | "running" | "waiting" | "succeeded" | "failed" | "cancelled";

export interface Page<T> {
  items: T[];
  nextCursor?: string;
}

export interface Caller {
  actor: string;
  team: string;
  role: "viewer" | "developer" | "operator" | "admin";
}

export interface Fault {
  path: string;
  message: string;
  line?: number | null;
  column?: number | null;
  rule?: string | null;
}

export interface Metadata {
  name: string;
  team: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  uid: string;
  generation: number;
}

export interface Member {
  controlPlane?: string | null;
  network?: string | null;
}

/** A cluster's or a mesh's. */
export interface Spec {
  version?: string;
  ttl?: string;
  account?: string;
  deletionProtection?: boolean;
  eks?: { region: string };
  gke?: { location: string };
  members?: Record<string, Member | null>;
}

export interface Drift {
  resource: string;
  missing: boolean;
  field?: string;
  wanted?: unknown;
  actual?: unknown;
}

export interface Status {
  phase: Phase;
  conditions: { type: string; status: string; message: string }[];
  resolved: Record<string, unknown>;
  outputs: Record<string, unknown>;
  drift: Drift[];
  driftCheckedAt: string | null;
  warnings: string[];
  job: { id: string; state: JobState };
  mesh?: string;
  createdAt: string;
  updatedAt: string;
  deletedAt?: string;
  expiresAt?: string;
}

/** A cluster or a mesh. */
export interface Managed {
  apiVersion: string;
  kind: Kind;
  metadata: Metadata;
  spec: Spec;
  status: Status;
}

export interface Resource {
  name: string;
  kind: string;
  incarnation: number;
  state: "pending" | "ready" | "missing" | "deleting" | "gone";
  cloudId: string | null;
}

export interface StepError {
  code: string;
  message: string;
  retryable: boolean;
  requestId?: string;
  step?: string;
}

export interface Job {
  id: string;
  kind: Kind;
  name: string;
  objectUid: string;
  team: string;
  generation: number;
  action: string;
  state: JobState;
  progress: { total: number; succeeded: number };
  error?: StepError;
  warnings?: string[];
  supersededBy?: string;
  createdAt: string;
  finishedAt: string | null;
}

export interface Step {
  name: string;
  action: string;
  state: StepState;
  dependsOn: string[];
  attempts: number;
  message: string | null;
  error?: StepError;
  startedAt: string | null;
  finishedAt: string | null;
}

export interface Change {
  resource: string;
  kind: string;
  stage?: string;
  action: "create" | "update" | "replace" | "delete";
  impact: "none" | "rolling" | "destructive";
  reason?: string;
  diff: FieldChange[];
}

export interface FieldChange {
  field: string;
  before: unknown;
  after: unknown;
}

export interface Consequence {
  type: string;
  impact: Change["impact"];
  message: string;
}

export interface Plan {
  digest: string;
  document: FieldChange[];
  changes: Change[];
  consequences: Consequence[];
  needsAllowDestructive: boolean;
  warnings: string[];
  preflight: Fault[];
}

export interface Receipt {
  kind: string;
  name: string;
  outcome?: string;
  job?: { id: string; state: JobState };
  plan?: Plan;
}

export interface Applied {
  items: Receipt[];
  digest?: string;
  documents?: unknown[];
}

export interface Template {
  metadata: Metadata;
  spec: { description?: string; documents: { kind: string }[] };
}

/** The JSON Schema of a template's values. */
export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
}

export interface OpenApi {
  paths: Record<string, Record<string, { parameters?: Parameter[] }>>;
}

export interface Parameter {
  description?: string;
  required?: boolean;
  example?: unknown;
}

/** What a view of the console is given. */
export interface Visit {
  root: HTMLElement;
  /** Aborted when the user goes elsewhere. */
  signal: AbortSignal;
  /** The name or id in the address, if it has one. */
  name: string;
  query: URLSearchParams;
}

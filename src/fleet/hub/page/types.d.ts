// What the hub's routes answer, as far as the page reads it. docs/openapi.json describes it all.

type Job = {
  id: string;
  type: string;
  state: "queued" | "running" | "done" | "failed" | "canceled";
  items: number;
  hasResults: boolean;
  attempts: number;
  createdAt: string;
  startedAt?: string;
  endedAt?: string;
  expiresAt?: string;
  name?: string;
  device?: string;
  labels?: string[];
  group?: string;
  submittedBy?: string;
  error?: string;
  waitingFor?: string;
  warnings?: string[];
  trouble?: boolean;
  gaps?: Gap[];
  expired?: boolean;
  retryOf?: string;
  retriedBy?: string[];
  rows?: number;
  deniedHosts?: string[];
  cancelRequested?: boolean;
  itemsDone?: number;
  itemErrors?: number;
  httpErrors?: number;
  exitCode?: number;
  timedOut?: boolean;
};

type Gap = { kind: string; count: number; detail: string };

type JobPage = { jobs: Job[]; next?: string };

type Queued = { id?: string; group?: string; warnings?: string[] };

type Device = {
  name: string;
  lastSeen: string | null;
  online: boolean;
  paused: boolean;
  labels: string[];
  runs: string[];
  running: string[];
  allowlist: string[] | null;
  report: { version: string; platform: string; sandbox: boolean; restricted: boolean; allowlist?: string[] } | null;
};

type NetworkRequest = {
  id: string;
  host: string;
  ports: number[];
  device: string;
  state: "pending" | "approved" | "denied";
  count: number;
  lastJob: string | null;
  lastAskedAt: string | null;
  allowedPorts?: number[];
  allowsEveryPort?: boolean;
  note?: string;
  decidedBy?: string;
  decidedAt?: string;
};

type AuditEntry = { at: string; who: string; action: string; subject: string; detail?: string; address?: string };

type Outcome = "done" | "trouble" | "failed" | "canceled";

type Hour = { from: string } & Record<Outcome, number>;

type Overview = { queued: number; running: number; stuck: Job[]; hours: Hour[] };

type Item = Record<string, any>;

// The page's own types.

type Content = Node | string;

type Row = { key: string; cells: Content[] };

/** One way to write a job file. */
type JobForm = {
  node: HTMLElement;
  /** Throws if the file cannot be made. */
  text: () => string;
  /** Shows a mistake at the field that it is about, and says whether there is one. */
  showAtField?: (message: string) => boolean;
};

type View = {
  title: string;
  /** Shown at once, and also while the hub cannot be reached. */
  controls?: Content[];
  /** Shown once `refresh` has succeeded for the present address. */
  content: Content[];
  refresh: (signal: AbortSignal) => Promise<void>;
};

interface JSON {
  rawJSON(text: string): object;
}

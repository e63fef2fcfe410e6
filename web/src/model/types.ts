// The shapes of docs/http-api.md.

export type Status =
  | "running"
  | "awaiting_approval"
  | "requested"
  | "ok"
  | "error"
  | "rejected"
  | "timeout"
  | "cancelled"
  | "unknown";

/** A call without its output, which changes far more often than the rest. */
export interface Call {
  id: string;
  agent: string;
  agent_id: string;
  human: string;
  session: string;
  project: string;
  connection: string;
  tool: string;
  prompt: string;
  command: string;
  command_dropped: number;
  cwd: string | null;
  sudo: boolean;
  input_label: string;
  input: string | null;
  input_dropped: number;
  status: Status;
  reason: string | null;
  exit_code: number | null;
  signal: string | null;
  progress: string | null;
  started_at: string;
  duration_ms: number | null;
  route: "bridge" | "shell";
  password_typed: boolean;
  hold: Hold | null;
  rule: string | null;
  approved_by: string | null;
  /** The results that the output has as text. */
  tables: Table[] | null;
}

export type Cell = string | number | boolean | null;

export interface Table {
  columns: { name: string; type: string }[];
  rows: Cell[][];
  row_count: number;
  rows_affected: number | null;
  truncated: boolean;
}

export interface Hold {
  kind: "approval" | "pause" | "queue";
  why: string;
  expires_at: string | null;
  digest: string | null;
}

/** A held call in full. Nothing in it is cut, and only a phone's is masked. */
export interface Card {
  masked?: boolean;
  id: string;
  digest: string;
  agent: string;
  project: string;
  connection: string;
  target: string;
  tool: string;
  arguments: Record<string, unknown>;
  rule: string;
  why: string;
  reasons: string[];
  warnings: string[];
  details: Record<string, string>;
  files: LocalFile[];
  like: string[];
  expires_at: string;
}

export interface LocalFile {
  path: string;
  size: number;
  sha256: string;
  content: string | null;
}

export interface Allowance {
  allow: string[];
  minutes: number;
}

export interface Grant {
  id: string;
  agent: string;
  session: string;
  connection: string;
  patterns: string[];
  expires_at: string;
}

/** What a pause covers. Null stands for all. */
export interface Scope {
  agent: string | null;
  connection: string | null;
}

export interface Pause extends Scope {
  agent_name: string | null;
  /** Who paused, if not the owner. It then holds only that member's agents. */
  member: string | null;
  since: string;
}

export interface CallUpdate extends Call {
  output: string;
  output_dropped: number;
  append?: boolean;
}

export interface Dropped {
  project: string;
  connection: string;
  calls: number;
}

export interface Session {
  id: string;
  identity: string;
  name: string;
  project: string;
  connected: boolean;
}

export type Mode = "read-only" | "ask" | "full";

export interface Connection {
  name: string;
  type: string;
  target: string;
  mode: Mode;
  description: string;
  via: string | null;
  projects: string[];
  options: Record<string, unknown>;
  secrets: string[];
}

export interface State {
  /** Those whose history a member may read. Null is all. */
  history_connections: string[] | null;
  sessions: Session[];
  connections: Connection[];
  dropped: Dropped[];
  grants: Grant[];
  pauses: Pause[];
  me: { name: string; owner: boolean };
  problems: string[];
}

export type JournalEvent =
  | { name: "reset" | "ready" | "ledger" }
  | { name: "state"; data: State }
  | { name: "call"; data: CallUpdate }
  | { name: "drop"; data: { id: string } };

export interface TypeField {
  name: string;
  label: string;
  secret: boolean;
  help: string;
}

export interface ConnectionType {
  type: string;
  title: string;
  example_target: string;
  takes_via: boolean;
  gives_tunnels: boolean;
  fields: TypeField[];
}

export interface ConnectionForm extends Omit<Connection, "type" | "secrets"> {
  secrets: Record<string, string | null>;
  check: boolean;
  trust: string[];
}

export interface Saved {
  connection: Connection;
  detail: string | null;
  warnings: string[];
}

export interface UntrustedKey {
  host: string;
  fingerprint: string;
  /** Set when it is a database's weak TLS, and not a key, that waits to be accepted. */
  tls?: "unverified" | "absent";
}

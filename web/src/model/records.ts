// The lasting records and the identities of docs/http-api.md, which are asked for and not streamed.
import type { Status } from "./types";

/** Filters and a cursor. An empty value is left out. */
export type Query = Record<string, string>;

interface Paged {
  next: string | null;
}

export interface Agent {
  id: string;
  name: string;
  kind: "local" | "token" | "oauth";
  human: string;
  profile: string;
  active: boolean;
  working: boolean;
  forgotten: boolean;
  last_activity: string | null;
  refresh_count: number;
  expires_at: string | null;
  revoked_at: string | null;
  reuse_detected_at: string | null;
}

export interface Operation {
  id: string;
  tool: string;
  connection: string;
  status: Status;
  writes: boolean | null;
  started_at: string;
}

export interface AgentOverview extends Agent {
  operations: Operation[];
  tools: string[];
  summary_24h: Record<"total" | "ok" | "error" | "rejected" | "writes", number>;
}

export interface AuditRow {
  id: string;
  at: string;
  session: string;
  tool: string;
  status: Status;
  writes: boolean | null;
  references: { connection?: string } & Record<string, string | number | number[]>;
  fields: string[];
  duration_ms: number | null;
  reason: string | null;
  rule: string | null;
  approved_by: string | null;
}

export interface Command {
  id: string;
  at: string;
  agent: string;
  human: string;
  connection: string;
  tool: string;
  command: string;
  cwd: string | null;
  sudo: boolean;
  status: Status;
  reason: string | null;
  exit_code: number | null;
  duration_ms: number | null;
  rule: string | null;
  approved_by: string | null;
  input_head: string | null;
  output_head: string;
}

export interface LogLine {
  seq: number;
  at: string;
  text: string;
  agent: string | null;
  human: string;
  project: string | null;
  connection: string | null;
}

export interface Person {
  name: string;
  role: "owner" | "member";
}

interface NewAgent {
  name: string;
  profile: string;
  expires_in_days: number | null;
}

export interface RecordsApi {
  agents(): Promise<Agent[]>;
  agent(id: string): Promise<AgentOverview>;
  agentCalls(id: string, query: Query): Promise<Paged & { calls: AuditRow[] }>;
  exportHref(id: string, query: Query): string;
  /** Gives the token, which is never shown again. */
  addAgent(agent: NewAgent): Promise<string>;
  revokeAgent(id: string): Promise<void>;
  restoreAgent(id: string): Promise<void>;
  setProfile(id: string, profile: string): Promise<void>;
  profiles(): Promise<string[]>;
  history(query: Query): Promise<Paged & { commands: Command[]; enabled: boolean }>;
  log(query: Query): Promise<Paged & { lines: LogLine[]; projects: string[] }>;
  people(): Promise<Person[]>;
  /** Both give a sign-in link. */
  addPerson(name: string): Promise<string>;
  invite(name: string): Promise<string>;
  removePerson(name: string): Promise<void>;
}

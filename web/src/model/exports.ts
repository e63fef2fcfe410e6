export interface ExportStream {
  stream: string;
  pending: number;
  lag_seconds: number;
  waiting_since: string | null;
  sent: number;
  sent_at: string | null;
  refused: number;
  /** How many of the refused have a copy that can be sent again. */
  resendable: number;
  refused_at: string | null;
  refusal: string | null;
  /** Why what is pending has not left. */
  problem: string | null;
  retry_at: string | null;
}

export interface Export {
  name: string;
  kind: "events" | "native" | "audit";
  url: string;
  machine: string;
  history: boolean;
  /** Only their names. */
  headers: string[];
  streams: ExportStream[];
}

export interface ExportsApi {
  exports(): Promise<Export[]>;
  retryExport(name: string): Promise<void>;
  resendRefused(name: string): Promise<void>;
}

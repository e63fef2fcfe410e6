// All that components know of the daemon. A transport fills the store and implements `Api`.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { ConsentApi } from "./consent";
import type { ExportsApi } from "./exports";
import type { InsightsApi } from "./insights";
import type { PhonesApi } from "./phones";
import type { RecordsApi } from "./records";
import type { Store } from "./store";
import type { TelemetryApi } from "./telemetry";
import type { Allowance, Card, ConnectionForm, ConnectionType, Saved, Scope, UntrustedKey } from "./types";

export interface Api extends ConsentApi, ExportsApi, InsightsApi, PhonesApi, RecordsApi, TelemetryApi {
  connectionTypes(): Promise<ConnectionType[]>;
  addConnection(form: ConnectionForm): Promise<Saved>;
  editConnection(form: ConnectionForm): Promise<Saved>;
  removeConnection(name: string): Promise<void>;
  checkConnection(name: string, trust: string[]): Promise<string>;
  card(id: string): Promise<Card>;
  /** Fails unless the call is still as this card shows it. */
  approve(card: Card, allowance?: Allowance): Promise<void>;
  deny(id: string, reason: string): Promise<void>;
  cancel(id: string): Promise<void>;
  endGrant(id: string): Promise<void>;
  pause(scope: Scope): Promise<void>;
  /** Lifts the one pause with this scope: the viewer's own, or else the given member's. */
  resume(scope: Scope, member?: string): Promise<void>;
  signOut(): Promise<void>;
}

/** A request that failed, in words for the user. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly untrusted?: UntrustedKey,
  ) {
    super(message);
  }
}

export const Services = createContext<{ store: Store; api: Api } | null>(null);

export function useServices() {
  const services = useContext(Services);
  if (!services) throw new Error("Services has no provider");
  return services;
}

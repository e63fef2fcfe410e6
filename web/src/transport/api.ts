import type { Export } from "../model/exports";
import type { Api } from "../model/services";
import type { ConnectionType } from "../model/types";
import { insightsApi } from "./insights";
import { type Request, recordsApi } from "./records";
import { telemetryApi } from "./telemetry";

/** The routes of docs/http-api.md, over whatever carries a request. */
export function apiOver(request: Request): Api {
  const connection = (name: string) => `connections/${encodeURIComponent(name)}`;

  return {
    ...recordsApi(request),
    ...telemetryApi(request),
    ...insightsApi(request),
    connectionTypes: async () =>
      (await request<{ types: ConnectionType[] }>("GET", "connection-types")).types,
    addConnection: (form) => request("POST", "connections", form),
    editConnection: (form) => request("PUT", connection(form.name), form),
    removeConnection: (name) => request("DELETE", connection(name)),
    checkConnection: async (name, trust) =>
      (await request<{ detail: string }>("POST", "checks", { name, trust })).detail,
    card: (id) => request("GET", `approvals/${id}`),
    approve: ({ id, digest }, allowance) =>
      request("POST", `approvals/${id}/approve`, { digest, ...allowance }),
    deny: (id, reason) => request("POST", `approvals/${id}/deny`, reason ? { reason } : {}),
    cancel: (id) => request("POST", `calls/${id}/cancel`, {}),
    endGrant: (id) => request("DELETE", `grants/${id}`),
    pause: ({ agent, connection }) => request("POST", "pause", { agent, connection }),
    resume: ({ agent, connection }, member) =>
      request("POST", "resume", { agent, connection, member, exact: true }),
    consent: (id) => request("GET", `consents/${id}`),
    allowAgent: (id, choice) => request("POST", `consents/${id}/allow`, choice),
    denyAgent: (id) => request("POST", `consents/${id}/deny`, {}),
    exports: async () => (await request<{ exports: Export[] }>("GET", "exports")).exports,
    retryExport: (name) => request("POST", `exports/${encodeURIComponent(name)}/retry`, {}),
    resendRefused: (name) => request("POST", `exports/${encodeURIComponent(name)}/resend`, {}),
    phones: () => request("GET", "phone"),
    offerPairing: (where) => request("POST", "phone/pairing", where),
    confirmPairing: (answer) => request("POST", "phone/pairing/confirm", answer),
    cancelPairing: () => request("DELETE", "phone/pairing"),
    revokePhone: (id) => request("DELETE", `phone/devices/${id}`),
    turnPhones: (to) => request("POST", `phone/${to}`, {}),
    async signOut() {
      await request("POST", "sign-out", {});
      // A fresh page holds nothing of the journal.
      location.assign("/");
    },
  };
}

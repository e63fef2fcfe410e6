import { href } from "../browser/router";
import type { Agent, Person, RecordsApi } from "../model/records";
import { signedUrl } from "./session";

export type Request = <Reply>(method: string, path: string, body?: object) => Promise<Reply>;

const agent = (id: string) => `me/agents/${encodeURIComponent(id)}`;

export function recordsApi(request: Request): RecordsApi {
  const link = async (path: string, name: string) =>
    (await request<{ url: string }>("POST", path, { name })).url;
  return {
    agents: async () => (await request<{ agents: Agent[] }>("GET", "me/agents")).agents,
    agent: (id) => request("GET", `${agent(id)}?limit=1`),
    agentCalls: (id, query) => request("GET", href(agent(id), query)),
    exportHref: (id, query) => signedUrl(href(`/api/${agent(id)}/export`, query)),
    addAgent: async (form) => (await request<{ token: string }>("POST", "me/agents", form)).token,
    revokeAgent: (id) => request("POST", `${agent(id)}/revoke`, {}),
    restoreAgent: (id) => request("POST", `${agent(id)}/restore`, {}),
    setProfile: (id, profile) => request("PUT", `${agent(id)}/profile`, { profile }),
    profiles: async () =>
      (await request<{ profiles: { name: string }[] }>("GET", "profiles")).profiles.map(({ name }) => name),
    history: (query) => request("GET", href("history", query)),
    log: (query) => request("GET", href("activity", query)),
    people: async () => (await request<{ people: Person[] }>("GET", "people")).people,
    addPerson: (name) => link("people", name),
    invite: (name) => link("invitations", name),
    removePerson: (name) => request("DELETE", `people/${encodeURIComponent(name)}`),
  };
}

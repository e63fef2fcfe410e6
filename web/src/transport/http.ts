import { type Api, Refusal } from "../model/services";
import type { Store } from "../model/store";
import { apiOver } from "./api";
import { fetchWithKey } from "./session";

export function httpApi(store: Store): Api {
  async function request<Reply>(method: string, path: string, body?: object): Promise<Reply> {
    const response = await fetchWithKey(`/api/${path}`, method, body).catch(() => {
      throw new Refusal("Bridgelog did not answer. Check that it runs, with `bridgelog status`.");
    });
    if (response.status === 401) store.link.value = "signed-out";
    const reply = await response.json().catch(() => ({}));
    if (!response.ok) {
      throw new Refusal(reply.error ?? `Bridgelog answered with status ${response.status}.`, reply.untrusted);
    }
    return reply;
  }

  return apiOver(request);
}

import { untracked } from "@preact/signals";
import type { Store } from "../model/store";
import { fetchWithKey, signedUrl } from "./session";

const EVENTS = ["reset", "ready", "state", "call", "drop", "ledger"] as const;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;

/** Feeds the store from /api/events, until the function that it returns is called. */
export function followEvents(store: Store): () => void {
  let source: EventSource | undefined;
  let retry: number | undefined;
  let delay = FIRST_RETRY_MS;

  function connect() {
    source = open();
  }

  function open(): EventSource {
    const stream = new EventSource(untracked(() => signedUrl("/api/events")));
    for (const name of EVENTS) {
      stream.addEventListener(name, (event) => store.apply({ name, data: JSON.parse(event.data) }));
    }
    stream.addEventListener("ready", () => {
      delay = FIRST_RETRY_MS;
    });
    stream.addEventListener("error", async () => {
      stream.close();
      // EventSource does not tell a refusal from a daemon that is down.
      const response = await fetchWithKey("/api/status").catch(() => null);
      if (stream !== source) return;
      if (response?.status === 401) {
        store.link.value = "signed-out";
        return;
      }
      store.link.value = "offline";
      retry = setTimeout(connect, delay);
      delay = Math.min(delay * 2, LONGEST_RETRY_MS);
    });
    return stream;
  }

  connect();
  return () => {
    clearTimeout(retry);
    source?.close();
    source = undefined;
  };
}

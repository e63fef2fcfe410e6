import { effect, type ReadonlySignal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { callsOf } from "../model/queries";
import { ApiError, useServices } from "../model/services";

const DELAY_MS = 400;

interface Loaded<Value> {
  value?: Value;
  refusal?: string;
}

interface RefreshOptions {
  /** Another signal whose change reloads the value. */
  trigger?: ReadonlySignal<unknown>;
  delayMs?: number;
}

/**
 * What the daemon answers to `load`. It asks again when `key` changes and, if `live`, when the stream tells of a
 * change: one request at a time, with a delay after each. The last answer stays until the next one is there.
 */
export function useLoaded<Value>(
  load: () => Promise<Value>,
  key = "",
  live = true,
  { trigger, delayMs = DELAY_MS }: RefreshOptions = {},
): Loaded<Value> {
  const { store } = useServices();
  const [loaded, setLoaded] = useState<Loaded<Value>>({});

  useEffect(() => {
    let [wanted, stale, busy] = [true, false, false];

    async function refresh() {
      stale = true;
      if (busy) return;
      busy = true;
      while (wanted && stale && !document.hidden) {
        stale = false;
        const answer = await load().then((value) => ({ value }), refused);
        if (wanted) setLoaded(answer);
        await new Promise((resume) => setTimeout(resume, delayMs));
      }
      busy = false;
    }

    document.addEventListener("visibilitychange", refresh);
    const unwatch = effect(() => {
      if (live) void [store.state.value, callsOf(store.entries.value), trigger?.value];
      queueMicrotask(refresh);
    });
    return () => {
      wanted = false;
      document.removeEventListener("visibilitychange", refresh);
      unwatch();
    };
  }, [store, key, live]);

  return loaded;
}

function refused(error: unknown) {
  if (!(error instanceof ApiError)) throw error;
  return { refusal: error.message };
}

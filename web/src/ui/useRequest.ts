import { useState } from "preact/hooks";
import { ApiError } from "../model/services";

/** One request to the daemon at a time, and the words it was refused with. */
export function useRequest() {
  const [busy, setBusy] = useState(false);
  const [refusal, setRefusal] = useState<string | null>(null);

  async function run(request: () => Promise<unknown>) {
    if (busy) return;
    setBusy(true);
    setRefusal(null);
    try {
      await request();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setRefusal(error.message);
    } finally {
      setBusy(false);
    }
  }

  return { busy, refusal, run, dismiss: () => setRefusal(null) };
}

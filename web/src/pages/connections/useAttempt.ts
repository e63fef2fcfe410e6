import { useState } from "preact/hooks";
import { ApiError } from "../../model/services";

export interface Attempt {
  busy: boolean;
  refusal: ApiError | null;
  run(request: (trust: string[]) => Promise<void>): void;
  /** Sends the refused request again, trusting the key that it was refused for. */
  trust(): void;
  dismiss(): void;
}

/** A request to the daemon. It may stop at a new host key once for each hop. */
export function useAttempt(): Attempt {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<{ refusal: ApiError; retry(): void } | null>(null);

  async function send(request: (trust: string[]) => Promise<void>, trusted: string[]) {
    setBusy(true);
    setFailure(null);
    try {
      await request(trusted);
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      const shown = refusal.untrusted ? [refusal.untrusted.fingerprint] : [];
      setFailure({ refusal, retry: () => send(request, [...trusted, ...shown]) });
    } finally {
      setBusy(false);
    }
  }

  return {
    busy,
    refusal: failure?.refusal ?? null,
    run: (request) => void (busy || send(request, [])),
    trust: () => failure?.retry(),
    dismiss: () => setFailure(null),
  };
}

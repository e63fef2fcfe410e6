import { Notice } from "../../ui/Notice";
import type { Attempt } from "./useAttempt";

/** Why an attempt failed, or the host key or weak TLS that it waits to have accepted. */
export function AttemptNotice({ attempt }: { attempt: Attempt }) {
  if (!attempt.refusal) return null;
  const { message, untrusted } = attempt.refusal;
  if (!untrusted) return <Notice tone="bad">{message}</Notice>;
  if (untrusted.tls)
    return (
      <Notice tone="warn">
        <p>
          <b>
            {untrusted.tls === "absent" ? "This link is not encrypted." : "This server cannot be verified."}
          </b>{" "}
          No password was sent.
        </p>
        <p>{message}</p>
        <Choice
          attempt={attempt}
          yes={`Accept ${untrusted.tls === "absent" ? "no" : "unverified"} TLS`}
          no="Don't accept"
        />
      </Notice>
    );
  return (
    <Notice tone="warn">
      <p>
        <b>{untrusted.host} shows a key that is new to Bridgelog.</b> No credential was sent. Trust it only if
        the fingerprint is the server's own.
      </p>
      <p>
        <code>{untrusted.fingerprint}</code>
      </p>
      <Choice attempt={attempt} yes="Trust this key" no="Don't trust" />
    </Notice>
  );
}

function Choice({ attempt, yes, no }: { attempt: Attempt; yes: string; no: string }) {
  return (
    <p class="buttons">
      <button type="button" class="button" onClick={attempt.trust}>
        {yes}
      </button>
      <button type="button" class="button button-quiet" onClick={attempt.dismiss}>
        {no}
      </button>
    </p>
  );
}

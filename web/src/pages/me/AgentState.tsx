import { nowByMinute } from "../../browser/clock";
import { callsOf } from "../../model/queries";
import { useServices } from "../../model/services";
import type { Agent } from "../../model/types";
import { count } from "../../text/format";
import { Marked } from "../../ui/Marked";
import { Notice } from "../../ui/Notice";
import { Ago, ClockTime } from "../../ui/Time";

const WORKING_MS = 120_000;
const KINDS = { local: "Local", token: "Token", oauth: "OAuth" };

export function AgentBadges({ agent }: { agent: Agent }) {
  const calls = callsOf(useServices().store.entries.value);
  // No event tells that an agent has gone quiet.
  const working =
    agent.working &&
    (calls.some((call) => call.agent_id === agent.id && call.duration_ms === null) ||
      nowByMinute() - Date.parse(agent.last_activity ?? "") < WORKING_MS);
  return (
    <>
      {!agent.active ? (
        <span class="badge tone-bad">{agent.revoked_at ? "Revoked" : "Expired"}</span>
      ) : working ? (
        <span class="badge tone-good" title="It made a call in the last two minutes">
          <span class="dot dot-on" />
          Working
        </span>
      ) : (
        <span class="badge tone-calm">Active</span>
      )}
      {agent.forgotten && <span class="badge tone-warn">Forgotten</span>}
    </>
  );
}

export function AgentFacts({ agent }: { agent: Agent }) {
  return (
    <>
      <span>
        {KINDS[agent.kind]} agent of <Marked text={agent.human} />
      </span>
      <span>
        Profile <b>{agent.profile}</b>
      </span>
      <span>
        {agent.last_activity ? (
          <>
            Last call <Ago at={agent.last_activity} />
          </>
        ) : (
          "No calls"
        )}
      </span>
      {agent.kind === "oauth" && <span>Refreshed {count(agent.refresh_count, "time")}</span>}
      {agent.revoked_at ? (
        <span>
          Revoked <ClockTime at={agent.revoked_at} />
        </span>
      ) : (
        agent.expires_at && (
          <span>
            {agent.active ? "Expires" : "Expired"} <ClockTime at={agent.expires_at} />
          </span>
        )
      )}
    </>
  );
}

export function AgentWarning({ agent }: { agent: Agent }) {
  if (agent.reuse_detected_at) {
    return (
      <Notice tone="bad">
        <b>Token reuse detected</b> <Ago at={agent.reuse_detected_at} />. A spent refresh token was sent
        again, so someone may have a copy. The agent was cut off: check its calls.
      </Notice>
    );
  }
  if (!agent.forgotten) return null;
  return (
    <Notice tone="warn">It keeps renewing its token but does no work. Revoke it if nobody needs it.</Notice>
  );
}

import { param } from "../../browser/router";
import { useServices } from "../../model/services";
import type { SessionRow } from "../../model/types";
import { Pager } from "../../ui/Pager";
import { ClockTime } from "../../ui/Time";
import { Spend } from "./Breakdown";
import { SessionLink } from "./EventTable";
import { Figure } from "./Figure";
import { LedgerPage } from "./LedgerPage";
import { NumberHeadings } from "./NumberHeadings";
import { isFilteredBy, scopedHref, scopeQuery } from "./scope";
import { useLedger } from "./useLedger";
import { moment, roundedDuration, useAgentName } from "./wording";

const COUNTS = ["prompts", "tool_calls", "failed"] as const;

export function SessionsPage() {
  const { api } = useServices();
  const { value, refusal } = useLedger(() =>
    api.telemetry("sessions", { ...scopeQuery(), cursor: param("cursor") }),
  );
  return (
    <LedgerPage
      title="Sessions"
      summary="The latest first. Figures count the events that match the range and the filters."
      refusal={refusal}
      isEmpty={value?.sessions.length === 0 && !value.next}
    >
      {value && (
        <>
          <div class="panel ledger-scroll">
            <table class="ledger-table" aria-label="Sessions">
              <thead>
                <tr>
                  <th>Session</th>
                  <th>Agent</th>
                  <th>Last event</th>
                  <NumberHeadings
                    names={["Lasted", "Prompts", "Tool calls", "Failed", "Tokens", "List price"]}
                  />
                </tr>
              </thead>
              <tbody>
                {value.sessions.map((row) => (
                  <Row key={`${row.agent_tool} ${row.session}`} row={row} />
                ))}
              </tbody>
            </table>
          </div>
          <Pager next={value.next} />
        </>
      )}
    </LedgerPage>
  );
}

function Row({ row }: { row: SessionRow }) {
  const agentName = useAgentName();
  const { session, agent_tool } = row;
  const eventsHref = (figure: string) => scopedHref("/events", { session, agent_tool, figure });
  const isBlind = (name: string) => isFilteredBy("model") || (name === "prompts" && isFilteredBy("tool"));
  return (
    <tr>
      <th scope="row">
        <SessionLink {...row} />
      </th>
      <td>{agentName(agent_tool)}</td>
      <td class="muted">
        <ClockTime at={moment(row.last_at)} />
      </td>
      <td class="number">{roundedDuration((row.last_at - row.started_at) * 1000)}</td>
      {COUNTS.map((name) => (
        <td key={name} class="number">
          <Figure
            value={row[name] || (isBlind(name) ? null : row[name])}
            href={eventsHref(name)}
            bad={name === "failed"}
          />
        </td>
      ))}
      <Spend row={row} href={eventsHref("usage")} />
    </tr>
  );
}

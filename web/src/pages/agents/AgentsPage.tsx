import "./agents.css";
import { href, journalHref } from "../../browser/router";
import { DroppedNote } from "../../calls/DroppedNote";
import { FirstSteps } from "../../calls/FirstSteps";
import { PauseButton } from "../../calls/PauseButton";
import { BusyDot } from "../../calls/StatusLabel";
import { callsOf, droppedCalls, type Filter, type Group, groupCalls } from "../../model/queries";
import { useServices } from "../../model/services";
import type { Session } from "../../model/types";
import { count, folderName } from "../../text/format";
import { Icon } from "../../ui/Icon";
import { Marked } from "../../ui/Marked";
import { Page, Section } from "../../ui/Page";
import { Ago } from "../../ui/Time";

type Agent = Pick<Session, "id" | "name" | "project" | "connected"> & { identity?: string };

const EVERYTHING: Filter = { connection: "", project: "", agent: "", search: "" };

export function AgentsPage() {
  const { store } = useServices();
  const { sessions, dropped } = store.state.value;
  const work = new Map(
    groupCalls(callsOf(store.entries.value), "session").map((group) => [group.key, group]),
  );
  // The journal can outlast the daemon's memory of a session.
  const forgotten = [...work.values()]
    .filter((group) => !sessions.some((session) => session.id === group.key))
    .map(({ key, latest }) => ({ id: key, name: latest.agent, project: latest.project, connected: false }));
  const agents: Agent[] = [...sessions, ...forgotten].sort((a, b) => a.name.localeCompare(b.name));
  if (agents.length === 0) {
    return (
      <Page title="Agents">
        <FirstSteps icon="agent" title="No agent is connected" />
      </Page>
    );
  }

  const connected = agents.filter((agent) => agent.connected);
  const working = [...work.values()].filter((group) => group.running.length > 0).length;
  const section = (title: string, members: Agent[]) =>
    members.length > 0 && (
      <Section title={title}>
        <ul class="panel rows">
          {members.map((agent) => (
            <AgentRow key={agent.id} agent={agent} work={work.get(agent.id)} />
          ))}
        </ul>
      </Section>
    );
  return (
    <Page title="Agents" summary={`${connected.length} connected · ${working} at work`}>
      <DroppedNote filter={EVERYTHING} dropped={droppedCalls(dropped, EVERYTHING)} />
      {section("Connected", connected)}
      {section(
        "Disconnected",
        agents.filter((agent) => !agent.connected),
      )}
    </Page>
  );
}

function AgentRow({ agent, work }: { agent: Agent; work: Group | undefined }) {
  const shown = work?.running.at(-1) ?? work?.latest;
  return (
    <li class="agent">
      <span class={work?.running.length ? "tile tone-good" : "tile"}>
        <Icon name="agent" />
      </span>
      <div class="agent-name">
        <a class="row-title clip" href={href("/", { agent: agent.name })}>
          <Marked text={agent.name} />
        </a>
        <p class="muted clip" title={agent.project}>
          {folderName(agent.project)}
          {work && [
            ` · ${count(work.calls.length, "call")} · `,
            <Ago key="ago" at={work.latest.started_at} />,
          ]}
        </p>
      </div>
      <div class="agent-work">
        <div class="pills">
          {groupCalls(work?.calls ?? [], "connection").map((group) => (
            <a
              key={group.key}
              class={group.running.length ? "pill pill-busy" : "pill"}
              href={journalHref(group.key)}
            >
              <BusyDot on={group.running.length > 0} />
              <span class="clip">{group.key}</span>
            </a>
          ))}
        </div>
        <p class={shown ? "mono muted clip" : "muted"}>
          {shown ? <Marked text={`${shown.prompt} ${shown.command}`} /> : "No calls in the journal"}
        </p>
      </div>
      {agent.connected && (
        <div class="buttons">
          <PauseButton agent={agent.identity ?? agent.id} scope="agent" />
          <PauseButton agent={agent.id} scope="session" />
        </div>
      )}
    </li>
  );
}

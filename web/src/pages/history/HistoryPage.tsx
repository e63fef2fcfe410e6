import { historyHref, param, setParams } from "../../browser/router";
import { ConnectionTabs } from "../../calls/ConnectionTabs";
import { SearchBox } from "../../calls/SearchBox";
import { searchPattern } from "../../model/queries";
import { useServices } from "../../model/services";
import type { Status } from "../../model/types";
import { STATUS_LABELS } from "../../model/wording";
import { Choice } from "../../ui/Choice";
import { Notice } from "../../ui/Notice";
import { Empty, Page } from "../../ui/Page";
import { Pager, usePage } from "../../ui/Pager";
import { CommandBlock } from "./CommandBlock";

const ENDINGS: Status[] = ["ok", "error", "rejected", "timeout", "cancelled", "unknown"];

/** The commands of one connection or, with no name, of all. */
export function HistoryPage({ name }: { name: string }) {
  const { store, api } = useServices();
  const [search, status] = [param("q").trim(), param("status")];
  const { value, refusal } = usePage(api.history, { connection: name, search, status });
  const pattern = searchPattern(search);
  const { connections, history_connections } = store.state.value;
  const readable = history_connections ?? connections.map((connection) => connection.name);
  if (name && history_connections?.includes(name) === false) {
    return (
      <Page title={name}>
        <Empty icon="lock" title="This history is not yours to read">
          <p>You see the history of the connections that your agents may use.</p>
          <a class="button" href="/me">
            My agents
          </a>
        </Empty>
      </Page>
    );
  }
  return (
    <Page
      title={name || "History"}
      summary="What agents ran or tried, newest first, with the start of its output."
    >
      {name ? (
        <ConnectionTabs name={name} />
      ) : (
        <nav class="pills" aria-label="One connection's history">
          {readable.map((connection) => (
            <a key={connection} class="pill" href={historyHref(connection)}>
              {connection}
            </a>
          ))}
        </nav>
      )}
      <search class="filter-bar filter-bar-short">
        <SearchBox text={param("q")} placeholder="Search commands, output and agents" />
        <Choice
          name="status"
          label="Outcome"
          all="All outcomes"
          options={ENDINGS}
          wording={(ending) => STATUS_LABELS[ending as Status]}
        />
      </search>
      {refusal && <Notice tone="bad">{refusal}</Notice>}
      {value?.enabled === false && (
        <Notice tone="warn">No new commands are kept, since `config.toml` has `history = false`.</Notice>
      )}
      {value?.commands.length ? (
        <section class="panel rows" aria-label="Commands">
          {value.commands.map((command) => (
            <CommandBlock key={command.id} command={command} pattern={pattern} showConnection={!name} />
          ))}
        </section>
      ) : (
        value && <NoCommands narrowed={Boolean(search || status)} />
      )}
      {value && <Pager next={value.next} />}
    </Page>
  );
}

function NoCommands({ narrowed }: { narrowed: boolean }) {
  return narrowed ? (
    <Empty icon="search" title="No command matches">
      <p>Only the start of each command's input and output is kept, and searched.</p>
      <button type="button" class="button" onClick={() => setParams({ q: "", status: "", cursor: "" })}>
        Clear search and filters
      </button>
    </Empty>
  ) : (
    <Empty icon="clock" title="No commands are kept">
      <p>Each command shows here when it ends, and stays after the journal has dropped it.</p>
    </Empty>
  );
}

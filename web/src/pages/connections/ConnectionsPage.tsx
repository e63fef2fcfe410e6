import "./connections.css";
import { useEffect, useState } from "preact/hooks";
import { param, setParams } from "../../browser/router";
import { busyConnections } from "../../model/queries";
import { useServices } from "../../model/services";
import type { ConnectionType, SavedConnection } from "../../model/types";
import { Icon } from "../../ui/Icon";
import { Notice } from "../../ui/Notice";
import { Empty, Page } from "../../ui/Page";
import { useRequest } from "../../ui/useRequest";
import { ConnectionDialog } from "./ConnectionDialog";
import { ConnectionRow } from "./ConnectionRow";

export function ConnectionsPage() {
  const { store, api } = useServices();
  const { connections, me } = store.state.value;
  const busy = busyConnections(store);
  const [saved, setSaved] = useState<SavedConnection | null>(null);
  const [types, setTypes] = useState<ConnectionType[]>([]);
  const { refusal, run } = useRequest();
  const live = store.link.value === "live";
  useEffect(() => {
    if (live && types.length === 0) run(() => api.connectionTypes().then(setTypes));
  }, [live]);
  const editing = connections.find((connection) => connection.name === param("edit"));

  function finish(result: SavedConnection | null) {
    setSaved(result);
    setParams({ add: "", edit: "" });
  }

  const add = me.owner && (
    <button type="button" class="button button-primary" onClick={() => setParams({ add: "1" })}>
      <Icon name="plus" />
      Add connection
    </button>
  );
  return (
    <Page title="Connections" summary="Agents use these by name, and never see a credential." actions={add}>
      {refusal && <Notice tone="bad">{refusal}</Notice>}
      {saved && <Notice tone="good">{`Saved ${saved.connection.name}. ${saved.detail ?? ""}`}</Notice>}
      {saved?.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {connections.length === 0 ? (
        <Empty icon="server" title="No connections yet">
          {me.owner ? (
            <p>
              Add a server, database or cluster here, or take over those you have with{" "}
              <code>bridgelog add --from ssh-config</code>.
            </p>
          ) : (
            <p>Only the owner can add one.</p>
          )}
        </Empty>
      ) : (
        <ul class="panel rows" aria-label="Saved connections">
          {connections
            .toSorted((a, b) => a.name.localeCompare(b.name))
            .map((connection) => (
              <ConnectionRow
                key={connection.name}
                connection={connection}
                type={types.find(({ type }) => type === connection.type)}
                busy={busy.has(connection.name)}
                onEdit={() => setParams({ edit: connection.name })}
                onRemove={() => {
                  setSaved(null);
                  return api.removeConnection(connection.name);
                }}
              />
            ))}
        </ul>
      )}
      {me.owner && (editing || param("add")) && (
        <ConnectionDialog key={editing?.name} types={types} existing={editing} onDone={finish} />
      )}
    </Page>
  );
}

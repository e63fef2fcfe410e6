import { useState } from "preact/hooks";
import { journalHref } from "../../browser/router";
import { ModeBadge } from "../../calls/ModeBadge";
import { PauseButton } from "../../calls/PauseButton";
import { BusyLabel } from "../../calls/StatusLabel";
import { useServices } from "../../model/services";
import type { Connection, ConnectionType } from "../../model/types";
import { folderName } from "../../text/format";
import { ConfirmButton } from "../../ui/ConfirmButton";
import { Icon } from "../../ui/Icon";
import { Notice } from "../../ui/Notice";
import { AttemptNotice } from "./AttemptNotice";
import { useAttempt } from "./useAttempt";

interface Props {
  connection: Connection;
  type: ConnectionType | undefined;
  busy: boolean;
  onEdit(): void;
  onRemove(): Promise<unknown>;
}

export function ConnectionRow({ connection, type, busy, onEdit, onRemove }: Props) {
  const { store, api } = useServices();
  const { name, target, via, description, projects } = connection;
  const attempt = useAttempt();
  const [answer, setAnswer] = useState<string | null>(null);

  function test() {
    setAnswer(null);
    attempt.run(async (trust) => setAnswer(await api.checkConnection(name, trust)));
  }

  function edit() {
    setAnswer(null);
    attempt.dismiss();
    onEdit();
  }

  return (
    <li class="item">
      <span class={busy ? "tile tone-good" : "tile"}>
        <Icon name="server" />
      </span>
      <div>
        <p class="item-name">
          <a class="row-title clip" href={journalHref(name)}>
            {name}
          </a>
          {type && <span class="badge connection-type">{type.title}</span>}
          <ModeBadge mode={connection.mode} />
          {busy && <BusyLabel />}
        </p>
        <p class="item-facts muted">
          <span class="mono">{target}</span>
          {via && <span>via {via}</span>}
          {projects.length > 0 && (
            <span title={projects.join("\n")}>only in {projects.map(folderName).join(", ")}</span>
          )}
          {connection.personal_data === "show" && <span>shows personal data</span>}
          {description && <span>{description}</span>}
        </p>
      </div>
      <div class="buttons">
        <PauseButton connection={name} />
        {store.state.value.me.owner && (
          <>
            <button type="button" class="button" aria-busy={attempt.busy} onClick={test}>
              {attempt.busy ? "Testing…" : "Test"}
            </button>
            <button type="button" class="button" onClick={edit}>
              Edit
            </button>
            <ConfirmButton verb="Remove" noun="connection" name={name} request={onRemove}>
              Agents can no longer use it, and its saved secrets are deleted. This cannot be undone.
            </ConfirmButton>
          </>
        )}
      </div>
      {answer !== null && <Notice tone="good">{`It works. ${answer}`}</Notice>}
      <AttemptNotice attempt={attempt} />
    </li>
  );
}

import { useEffect, useState } from "preact/hooks";
import { Exact } from "../../approvals/Exact";
import { EffectView } from "../../changes/EffectView";
import { useServices } from "../../model/services";
import type { Change, UndoPreview } from "../../model/types";
import { showControls } from "../../text/controls";
import { Dialog } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { Notice } from "../../ui/Notice";
import { ClockTime } from "../../ui/Time";
import { useRequest } from "../../ui/useRequest";

interface Props {
  change: Change;
  /** Gets the id of the undo's own change. */
  onUndone(id: string): void;
  onClose(): void;
}

/** Shows what an undo would restore, or the conflict that stops it. */
export function UndoDialog({ change, onUndone, onClose }: Props) {
  const { api } = useServices();
  const [preview, setPreview] = useState<UndoPreview | null>(null);
  const { busy, refusal, run } = useRequest();

  function load() {
    setPreview(null);
    run(async () => setPreview(await api.previewUndo(change.id)));
  }

  useEffect(load, []);
  const undo = () => run(async () => onUndone((await api.undo(change.id)).id));
  return (
    <Dialog title={`Undo this change on ${change.connection}?`} onClose={onClose}>
      <div class="dialog-body undo-dialog">
        <div>
          <p class="muted">
            Made by <Exact text={change.agent} /> at <ClockTime at={change.at} />
            {preview && [" on ", <Exact key="target" text={preview.target} />]}
          </p>
          <pre class="change-command">
            <Exact text={change.command} />
          </pre>
        </div>
        {preview && (
          <EffectView
            effect={preview.effect}
            warnings={[...preview.warnings, preview.change.undo_reason].filter(Boolean)}
          />
        )}
        {!preview && !refusal && (
          <p class="effect-pending" role="status">
            Reading what it would restore…
          </p>
        )}
      </div>
      <footer>
        {refusal && <Notice tone="bad">{showControls(refusal)}</Notice>}
        <div class="buttons">
          <button type="button" class="button" autofocus onClick={onClose}>
            {refusal || (preview && busy) ? "Close" : "Cancel"}
          </button>
          {refusal ? (
            <button type="button" class="button" onClick={load}>
              Check again
            </button>
          ) : (
            <button type="button" class="button button-primary" disabled={!preview || busy} onClick={undo}>
              <Icon name="undo" />
              {preview && busy ? "Undoing…" : "Undo change"}
            </button>
          )}
        </div>
      </footer>
    </Dialog>
  );
}

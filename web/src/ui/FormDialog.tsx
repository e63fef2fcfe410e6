import type { ComponentChildren } from "preact";
import { Dialog } from "./Dialog";
import { Notice } from "./Notice";
import { useRequest } from "./useRequest";

interface Props {
  title: string;
  action: string;
  danger?: boolean;
  request(form: FormData): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** A question that ends in one request. A refusal keeps it open, with what was typed. */
export function FormDialog({ title, action, danger, request, onClose, children }: Props) {
  const { busy, refusal, run } = useRequest();
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          run(() => request(form));
        }}
      >
        <div class="dialog-body">{children}</div>
        <footer>
          {refusal && <Notice tone="bad">{refusal}</Notice>}
          <div class="buttons">
            <button type="button" class="button" onClick={onClose}>
              Cancel
            </button>
            <button
              type="submit"
              class={danger ? "button button-danger" : "button button-primary"}
              aria-busy={busy}
            >
              {action}
            </button>
          </div>
        </footer>
      </form>
    </Dialog>
  );
}

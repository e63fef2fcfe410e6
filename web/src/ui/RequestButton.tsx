import type { ComponentChildren } from "preact";
import { Dialog } from "./Dialog";
import { Notice } from "./Notice";
import { useRequest } from "./useRequest";

interface Props {
  class?: string;
  title?: string;
  /** The heading of the dialog that a refusal opens. A Stop that failed must not be missed. */
  failure: string;
  request(): Promise<unknown>;
  children: ComponentChildren;
}

export function RequestButton({ failure, request, class: look = "", ...rest }: Props) {
  const { busy, refusal, run, dismiss } = useRequest();
  return (
    <>
      <button
        type="button"
        class={`button ${look}`}
        aria-busy={busy}
        onClick={() => run(request)}
        {...rest}
      />
      {refusal && (
        <Dialog title={failure} onClose={dismiss}>
          <div class="dialog-body">
            <Notice tone="bad">{refusal}</Notice>
          </div>
          <footer>
            <div class="buttons">
              <button type="button" class="button" onClick={dismiss}>
                Close
              </button>
            </div>
          </footer>
        </Dialog>
      )}
    </>
  );
}

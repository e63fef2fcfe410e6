import { changeHref, setParams } from "../browser/router";
import { canStop, isRunning, needsAnswer } from "../model/queries";
import { useServices } from "../model/services";
import type { Call } from "../model/types";
import { Icon } from "../ui/Icon";
import { RequestButton } from "../ui/RequestButton";

/** Leads from a write that has ended to its record. A phone has no Changes page. */
export function ChangeButton({ call }: { call: Call }) {
  const { store } = useServices();
  const hasEnded = !call.hold && !isRunning(call);
  if (!call.writes || !hasEnded || store.rights.value !== "all") return null;
  return (
    <a class="button button-small" href={changeHref(call.id)}>
      <Icon name="diff" />
      See change
    </a>
  );
}

/** What the human can do to a call that has not ended. A list is never a place to approve: it cuts and masks. */
export function CallAction({ call }: { call: Call }) {
  const { store, api } = useServices();
  if (needsAnswer(call)) {
    return (
      <button type="button" class="button button-small" onClick={() => setParams({ review: call.id })}>
        Review
      </button>
    );
  }
  if (!canStop(call) || store.rights.value === "view") return null;
  return (
    <RequestButton
      class="button-small button-stop"
      data-stops={call.id}
      title={call.hold ? "Cancel it, so that it never runs" : `End it on ${call.connection}`}
      failure="The call was not stopped"
      request={() => api.cancel(call.id)}
    >
      <Icon name="stop" />
      Stop
    </RequestButton>
  );
}

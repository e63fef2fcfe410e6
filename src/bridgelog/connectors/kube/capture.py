"""Previews one write, holds it to what its card showed, and captures the objects that it changes."""

import asyncio
import json
from pathlib import Path

from bridgelog.connectors.changes import (
    CAPTURE_SECONDS,
    PREVIEW_SECONDS,
    CannotUndo,
    ChangeCapture,
    ChangePreview,
)
from bridgelog.connectors.kube import dry_run
from bridgelog.connectors.kube.api import Api, RequestFailed
from bridgelog.connectors.kube.dry_run import DryRunPlan
from bridgelog.connectors.kube.effects import describe
from bridgelog.connectors.kube.invocation import KubectlInvocation
from bridgelog.connectors.kube.objects import Object, ObjectChange, content, field
from bridgelog.connectors.kube.reversibility import not_restored, why_no_undo
from bridgelog.connectors.kube.undo import NEW_PART, OLD_PART, undo_verb
from bridgelog.core.calls import CallFailure, Cause

# Longer than a capture may take, since giving up here costs an undo of a write that has happened.
_READ_BACK_SECONDS = 20
_PERMISSION_CHECKS_AT_ONCE = 4


class ObjectCapture:
    """`preview` comes first if there is a card. `before_write` and `after_write` surround the real run."""

    def __init__(self, api: Api, stdin: str) -> None:
        self._api = api
        self._stdin = stdin
        self._shown: DryRunPlan | None = None
        self._plan: DryRunPlan | None = None

    async def preview(self, call: KubectlInvocation, cwd: Path) -> ChangePreview:
        if why := dry_run.why_no_dry_run(call):
            return ChangePreview(undo_reason=why, warnings=[f"There is no diff. {why}"])
        try:
            async with asyncio.timeout(PREVIEW_SECONDS):
                plan = await dry_run.plan(self._api, call, self._stdin, cwd)
                why_not = why_no_undo(plan) or await self._missing_permission(plan)
        except TimeoutError:
            why = "The dry run did not finish in time."
            return ChangePreview(undo_reason=why, warnings=[f"There is no diff. {why}"])
        except RequestFailed as failure:
            return ChangePreview(
                undo_reason=_no_dry_run(failure),
                warnings=["There is no diff, because the dry run failed. The call may still change objects."],
            )
        migrating = list(filter(plan.migrates, plan.changes))
        warnings = []
        if migrating:
            warnings.append(
                "This server-side apply takes over from a client-side one. It also removes the fields that the "
                "manifest no longer has, which only the diff of the manifest shows."
            )
        if not plan.is_checked:
            warnings.append(
                "The objects in the new namespace are shown as they were written. The server cannot check them or "
                "fill in their defaults until it exists."
            )
        if call.has("prune"):
            warnings.append("The diff leaves out the objects that `--prune` deletes.")
        effect = await asyncio.to_thread(describe, plan.differing, exact=not warnings, migrating=migrating)
        self._shown = plan
        return ChangePreview(effect, not why_not, why_not or not_restored(plan), warnings)

    async def before_write(
        self, call: KubectlInvocation, cwd: Path, change: ChangeCapture
    ) -> tuple[KubectlInvocation, str]:
        """Returns the call to run, and its input. Raises `CallFailure` if it must not run."""
        if self._shown:
            self._plan = await self._plan_as_shown(self._shown, call, cwd)
        if change.wanted:
            with change.capturing():
                await self._capture(call, cwd, change)
        if self._plan and dry_run.deletes_by_selector(call):
            # An object that comes to match from here on was neither shown nor captured.
            return dry_run.deleting_only(call, [each.item for each in self._plan.changes], self._stdin)
        return call, self._stdin

    async def after_write(self, change: ChangeCapture, *, succeeded: bool) -> None:
        """Reads the objects back, since only that tells what a call that failed in part has changed."""
        if not (plan := self._plan):
            return
        try:
            async with asyncio.timeout(_READ_BACK_SECONDS):
                live = await self._api.read([each.item for each in plan.differing])
        except (TimeoutError, CallFailure):
            change.discard("The objects could not be read after the write.")
            return
        done = []
        positions = {each.identity: position for position, each in enumerate(plan.differing)}
        for planned in plan.differing:
            actual = live.get(planned.identity)
            if dry_run.has_generated_name(planned):
                done += [planned] if succeeded else []
            elif not planned.after:
                done += [planned] if _is_deleted(planned, actual) else []
            elif content(actual) != content(planned.before):
                done.append(ObjectChange(planned.before, actual))
                is_unpredictable = succeeded and (not planned.before or plan.migrates(planned))
                if not (actual and (is_unpredictable or dry_run.is_as_predicted(actual, planned))):
                    change.discard(
                        f"{planned.identity} is not as the dry run said, so something else may have changed it too."
                    )
        change.report(await asyncio.to_thread(describe, done, exact=not plan.call.has("prune")))
        if not done:
            change.discard("It changed no object.")
        elif change.wanted:
            try:
                for each in done:
                    change.write(NEW_PART, json.dumps(each.after).encode())
            except CannotUndo as error:
                change.discard(str(error))
            else:
                await change.amend({"changed": [positions[each.identity] for each in done]})

    async def _plan_as_shown(self, shown: DryRunPlan, call: KubectlInvocation, cwd: Path) -> DryRunPlan:
        try:
            plan = await dry_run.plan(self._api, call, self._stdin, cwd)
        except RequestFailed as failure:
            raise CallFailure(
                Cause.CHANGED,
                f"Nothing ran, because the dry run that the card showed now fails: {failure.reason}",
            ) from None
        if difference := plan.difference_from(shown):
            raise CallFailure(
                Cause.CHANGED,
                f"{difference} while the call waited for approval, so nothing ran. Make the call again for a "
                "new card.",
            )
        return plan

    async def _capture(self, call: KubectlInvocation, cwd: Path, change: ChangeCapture) -> None:
        if why := dry_run.why_no_dry_run(call):
            raise CannotUndo(why)
        try:
            async with asyncio.timeout(CAPTURE_SECONDS):
                plan = self._plan = self._plan or await dry_run.plan(self._api, call, self._stdin, cwd)
                why = why_no_undo(plan) or ("" if self._shown else await self._missing_permission(plan))
        except TimeoutError:
            why = f"The objects could not be read in {CAPTURE_SECONDS} s."
        except RequestFailed as failure:
            why = _no_dry_run(failure)
        if why:
            raise CannotUndo(why)
        for each in plan.differing:
            change.write(OLD_PART, json.dumps(each.before).encode())
        await change.save({}, complete=False)

    async def _missing_permission(self, plan: DryRunPlan) -> str:
        """Says so if RBAC would refuse the undo. Whoever has patched an object can patch it back."""
        needs = {
            (undo_verb(each), each.identity.kind, each.identity.namespace): each.identity
            for each in plan.differing
            if undo_verb(each) != "patch" or plan.call.verb in ("replace", "scale")
        }
        slots = asyncio.Semaphore(_PERMISSION_CHECKS_AT_ONCE)

        async def check(key: tuple[str, str, str]) -> str:
            async with slots:
                allowed = await self._api.allows(key[0], needs[key])
            return "" if allowed else f"This connection may not {key[0]} {needs[key]}, which an undo needs."

        return next(filter(None, await asyncio.gather(*map(check, needs))), "")


def _no_dry_run(failure: RequestFailed) -> str:
    return f"A dry run could not tell what it changes: {failure.reason}"


def _is_deleted(planned: ObjectChange, actual: Object | None) -> bool:
    is_same = field(actual, "metadata", "uid") == field(planned.before, "metadata", "uid")
    return not is_same or bool(field(actual, "metadata", "deletionTimestamp"))

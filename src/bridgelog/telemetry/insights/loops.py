"""The same call fails again and again, and nothing is changed in between."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bridgelog.core.wording import counted
from bridgelog.telemetry.insights.causes import advice_for, mostly
from bridgelog.telemetry.insights.finding import SESSION, Finding, SessionRef, Stake
from bridgelog.telemetry.insights.steps import Step
from bridgelog.telemetry.insights.survey import Survey

FEWEST_TRIES = 4
# With a pause between tries, or success in the end, the agent was waiting for something.
_FEWEST_POLLS = 20
_PAUSES = frozenset({"sleep", "wait", "Sleep"})
# These cannot have mended anything. Any other new command may have, as `pip install` does.
_ONLY_LOOK = _PAUSES | {
    "cat",
    "head",
    "tail",
    "ls",
    "pwd",
    "echo",
    "grep",
    "rg",
    "find",
    "wc",
    "which",
    "date",
}


@dataclass(slots=True)
class Run:
    """The failures of one call."""

    tries: list[Step]
    # Of the session's running cost, at the first try and at the last.
    cost_before: float
    cost_after: float
    is_polling: bool = False
    is_over: bool = False

    @property
    def name(self) -> str:
        return self.tries[0].name or "A call"

    @property
    def stake(self) -> Stake:
        waited = sum(step.waited_seconds for step in self.tries)
        return Stake(
            max(self.tries[-1].end - self.tries[0].at - waited, 0), self.cost_after - self.cost_before
        )


def loops_in(steps: Sequence[Step]) -> list[Run]:
    runs: list[Run] = []
    going: dict[object, Run] = {}
    seen: set[object] = set()
    spent: defaultdict[str | None, float] = defaultdict(float)
    for step in steps:
        cost = spent[step.subagent] = spent[step.subagent] + step.cost_usd
        call = (step.subagent, step.name, step.input_hash)
        if step.outcome == "failed" and step.input_hash and step.error_class != "interrupted":
            if (run := going.get(call)) is None:
                runs.append(run := going.setdefault(call, Run([], cost, cost, step.name in _PAUSES)))
            run.tries.append(step)
            run.cost_after = cost
        elif step.worked and call in going:
            run = going.pop(call)
            run.is_polling = run.is_over = True
        elif step.worked and step.name in _PAUSES:
            for run in going.values():
                run.is_polling = True
        elif step.kind == "prompt" or (step.worked and _may_mend(step, call not in seen)):
            while going:
                going.popitem()[1].is_over = True
        seen.add(call)
    return [run for run in runs if len(run.tries) >= (_FEWEST_POLLS if run.is_polling else FEWEST_TRIES)]


def _may_mend(step: Step, is_new: bool) -> bool:
    return bool(step.changes) or (
        is_new and step.tool_type in ("bash", "mcp") and step.name not in _ONLY_LOOK
    )


def detect(survey: Survey) -> Iterator[Finding]:
    by_name: defaultdict[str, list[tuple[SessionRef, Run]]] = defaultdict(list)
    suspects = survey.select(
        SESSION,
        "outcome = 'failed' AND input_hash NOT NULL",
        f"GROUP BY +session, agent_tool, person, input_hash HAVING count(*) >= {FEWEST_TRIES} ORDER BY count(*) DESC",
    )
    for session, steps in survey.follow(list(dict.fromkeys(SessionRef(*row) for row in suspects)), "loops"):
        for run in loops_in(steps):
            by_name[run.name].append((session, run))
    for name, found in by_name.items():
        tries = [step for _, run in found for step in run.tries]
        longest = max(len(run.tries) for _, run in found)
        errors = Counter(step.error_class for step in tries)
        times = f" There were {counted(len(found), 'such loop')}, with {len(tries):,} failed calls."
        yield Finding(
            "loop",
            name,
            f"{name} failed in a loop",
            f"The same call failed {longest} times{mostly(errors)}, with no edit or other fix in between."
            + (times if found[1:] else ""),
            f"{advice_for(errors)} Tell the agent, in its instructions, to stop and ask after two identical failures.",
            Stake.sum(run.stake for _, run in found),
            Counter(session for session, run in found for _ in run.tries),
            {"loops": len(found), "longest": longest, "failed": len(tries)},
        )

"""A call's facts as the journal shows them."""

from dataclasses import replace

from bridgelog.connectors.contract import TargetArguments, Tool
from bridgelog.core.calls import Facts
from bridgelog.gateway.capture import RUN_UP
from bridgelog.masking.masker import Masker
from bridgelog.records.journal import COMMAND_CHARACTERS


def bare_facts(tool: Tool, arguments: TargetArguments) -> Facts:
    return Facts(f"{tool.name} {arguments.as_shown()}")


def shown_facts(tool: Tool, facts: Facts, masker: Masker) -> Facts:
    """The facts masked, and then cut to the journal's limits."""

    def cut(text: str) -> tuple[str, int]:
        reach = COMMAND_CHARACTERS + RUN_UP
        # A stream holds back what may be the start of a secret that the cut runs through.
        masked = (
            masker.mask_command(text)
            if len(text) <= reach
            else masker.stream(is_command=True).feed(text[:reach])
        )
        return masked[:COMMAND_CHARACTERS], len(masked[COMMAND_CHARACTERS:]) + len(text[reach:])

    command, command_dropped = cut(facts.command)
    given_input, input_dropped = (None, 0) if facts.input is None else cut(facts.input)
    return replace(
        facts,
        command=command,
        command_dropped=command_dropped,
        input=given_input,
        input_dropped=input_dropped,
        cwd=facts.cwd and cut(facts.cwd)[0],
        prompt=tool.prompt,
        input_label=tool.input_label,
    )

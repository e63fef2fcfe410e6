"""The scripted agents: ordinary MCP clients, each with a relay of its own, that follow the script."""

import textwrap
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

from bridgelog.core.calls import Status
from bridgelog.core.errors import BridgelogError
from bridgelog.demo import script
from bridgelog.demo.installation import COMMAND, Installation

Narrator = Callable[[str], None]


async def connect(stack: AsyncExitStack, installation: Installation, project: Path) -> dict[str, Client]:
    def relay(name: str) -> StdioServerParameters:
        arguments = [*COMMAND[1:], "mcp", "--agent", name]
        return StdioServerParameters(
            command=COMMAND[0], args=arguments, env=installation.environment, cwd=project
        )

    return {name: await stack.enter_async_context(Client(relay(name))) for name in script.AGENTS}


async def play(clients: Mapping[str, Client], *, pause: float, narrate: Narrator) -> None:
    for scene in script.SCENES:
        async with anyio.create_task_group() as steps:
            for step in scene:
                narrate(_introduce(step))
                steps.start_soon(_run_step, clients[step.agent], step)
                await anyio.sleep(pause / 3)
        await anyio.sleep(pause)


async def update_and_undo(clients: Mapping[str, Client], *, pause: float, narrate: Narrator) -> None:
    async def act(step: script.ScriptedCall) -> Mapping[str, Any]:
        reply = await perform(clients, step, narrate)
        await anyio.sleep(pause)
        return reply

    update = await act(script.WRONG_UPDATE)
    # The user may have stopped it.
    if update["status"] == Status.OK:
        await act(script.OBJECTION)
        await act(replace(script.UNDO, arguments={**script.UNDO.arguments, "change_id": update["id"]}))


async def perform(
    clients: Mapping[str, Client], step: script.ScriptedCall, narrate: Narrator
) -> Mapping[str, Any]:
    narrate(_introduce(step))
    return await _run_step(clients[step.agent], step)


async def finish(clients: Mapping[str, Client], held: str, *, timeout: float, narrate: Narrator) -> None:
    """Waits `timeout` seconds for the user's answer, then plays the matching ending."""
    agent = script.HELD_UPDATE.agent
    reply = await _call(clients[agent], "operation_get", {"operation_id": held, "wait": timeout})
    if reply["status"] in (Status.AWAITING_APPROVAL, Status.RUNNING):
        reply = await _call(clients[agent], "operation_cancel", {"operation_id": held})
    if reply["status"] not in script.REACTIONS:
        raise _step_error(script.HELD_UPDATE, reply)
    narrate(f"\n{agent}: {script.REACTIONS[reply['status']].format(reason=reply.get('reason'))}")
    await perform(clients, script.LAST_LOOK, narrate)
    narrate(f"\n{script.ENDING}")


async def _call(client: Client, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return dict((await client.call_tool(tool, dict(arguments))).structured_content)


async def _run_step(client: Client, step: script.ScriptedCall) -> Mapping[str, Any]:
    reply = await _call(client, step.tool, step.arguments)
    # The user may pause or stop any step.
    while reply["status"] == Status.RUNNING or (reply["status"] == Status.AWAITING_APPROVAL != step.ends):
        reply = await _call(client, "operation_get", {"operation_id": reply["id"]})
    # The user may also have undone the update first.
    if reply["status"] not in (step.ends, Status.CANCELLED) and not _is_undone(reply):
        raise _step_error(step, reply)
    return reply


def _is_undone(reply: Mapping[str, Any]) -> bool:
    return "It has been undone" in (reply.get("reason") or "")


def _step_error(step: script.ScriptedCall, reply: Mapping[str, Any]) -> BridgelogError:
    details = " ".join(filter(None, (reply.get("reason"), reply.get("stderr")))).strip()
    return BridgelogError(f"The demo's step `{_describe(step)}` ended `{reply['status']}`. {details}")


def _introduce(step: script.ScriptedCall) -> str:
    return f"\n{step.agent}: {step.says}\n  {_describe(step)}"


def _describe(step: script.ScriptedCall) -> str:
    if "command" in step.arguments:
        return f"{step.arguments['connection']} $ {step.arguments['command']}"
    if "sql" in step.arguments:
        return f"{step.arguments['connection']} sql> {textwrap.shorten(step.arguments['sql'], 80, placeholder=' ...')}"
    return step.tool

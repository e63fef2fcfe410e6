"""Scripts and agents depend on these names, so they may be added to and never taken away."""

import pytest

from tests.surface import api_types, declared, observed, reference, snapshot


@pytest.fixture(scope="module")
def agent(shared_bridge):
    return shared_bridge.agent()


def test_no_public_name_is_removed_or_renamed(shared_bridge, agent, sshd):
    present = snapshot.lines(observed.tools(agent), observed.answers(shared_bridge, agent, sshd))
    gone = "\n".join(snapshot.gone_from(present))
    assert not gone, f"These are gone. Put them back, or run scripts/surface if the break is meant:\n{gone}"


def test_the_reference_is_current(agent):
    expected = reference.text(observed.tools(agent))
    assert reference.REFERENCE.read_text() == expected, "docs/reference.md is outdated. Run scripts/surface."


def test_the_web_apps_types_are_current():
    assert api_types.GENERATED.read_text() == api_types.typescript(), (
        "generated.ts is outdated. Run scripts/surface."
    )


def test_every_json_route_has_a_model():
    untyped = {name for name in declared.routes() - api_types.json_routes().keys() if " /api/" in name}
    # A stream, a download, and an empty reply that deletes a cookie.
    assert untyped == {"GET /api/events", "GET /api/me/agents/{id}/export", "POST /api/sign-out"}


@pytest.mark.parametrize(
    ("schema", "breaks"),
    [
        ({"properties": {"cwd": {"type": "string"}, "sudo": {"type": "boolean"}}}, False),
        ({"properties": {"cwd": {"type": "string", "description": "Reworded"}}}, False),
        ({"properties": {"folder": {"type": "string"}}}, True),
        ({"properties": {"cwd": {"type": "array"}}}, True),
        ({"properties": {"cwd": {"type": "string"}}, "required": ["cwd"]}, True),
    ],
)
def test_only_a_change_that_breaks_a_caller_loses_a_line(schema, breaks):
    before, after = (
        set(snapshot.tool_lines([{"name": "run", "inputSchema": each}]))
        for each in ({"properties": {"cwd": {"type": "string"}}}, schema)
    )
    assert bool(before - after) == breaks

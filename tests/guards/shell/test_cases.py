import pytest

from tests.guards.shell.corpus import commands, labelled, verdict


def misjudged(texts, effect):
    return [
        f"{text!r}: {found.effect}, {found.why}"
        for text in texts
        if (found := verdict(text)).effect != effect
    ]


@pytest.mark.parametrize("effect", ["read", "write", "forbidden"])
def test_everyday_commands_get_their_label(effect):
    texts = [case["text"] for case in labelled() if case["effect"] == effect]
    assert texts
    assert misjudged(texts, effect) == []


@pytest.mark.parametrize("effect", ["read", "write", "forbidden"])
def test_each_kind_of_command_gets_its_label(effect):
    assert misjudged(commands(effect), effect) == []

"""What kubectl reads, Bridgelog reads."""

import json

import pytest
import yaml

from bridgelog.connectors.kube.kubeconfig import servers
from bridgelog.core.calls import CallFailure

SERVER = "https://127.0.0.1:6443"
PLAIN = f"""\
clusters:
- name: c
  cluster:
    server: {SERVER}
contexts:
- name: prod
  context: &usual
    cluster: c
"""
FORMS = {
    "json with tabs": (json.dumps(yaml.safe_load(PLAIN), indent="\t"), {}),
    "a tab before a comment": (PLAIN.replace("prod", "prod\t# mine"), {}),
    "a closing marker": (f"{PLAIN}---\n", {}),
    "a second document": (f"{PLAIN}---\n{PLAIN.replace('prod', 'unread')}", {}),
    "a merge key": (f"{PLAIN}- name: 1.30\n  context:\n    <<: *usual\n", {"1.30": SERVER}),
    "an emptied context": (f"{PLAIN}- name: no\n  context: null\n", {"no": ""}),
    "saved on windows": ("\ufeff" + PLAIN.replace("\n", "\r\n"), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_kubeconfig_as_people_save_it(tmp_path, form):
    text, others = FORMS[form]
    (file := tmp_path / "config").write_bytes(text.encode())
    assert servers([file]) == {"prod": SERVER, **others}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: b\n\tc: d\n", "not valid YAML at line 2"), ("[" * 900 + "]" * 900, "not a kubeconfig")],
)
def test_a_broken_kubeconfig_is_named(tmp_path, text, cause):
    (file := tmp_path / "config").write_text(text)
    with pytest.raises(CallFailure, match=cause):
        servers([file])


def test_a_joiner_in_a_context_s_name_does_not_stop_the_import(bridge, tmp_path):
    (file := tmp_path / "config").write_text(PLAIN.replace("prod", "a\u200cb"), encoding="utf-8")
    assert bridge.json("add", "--from", "kubeconfig", file, "--no-check")["added"] == ["a-b"]

"""The verdicts on kubectl's arguments. The labels in cases.jsonl are model-labelled."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from bridgelog.connectors.kube.classifier import KubeClassifier
from bridgelog.connectors.kube.invocation import commands, own_flags
from bridgelog.core.actions import most_severe
from bridgelog.guards.patterns import catches, covers
from bridgelog.guards.shell.classifier import ShellClassifier
from tests.support.kube import plain_kubectl

KUBE = KubeClassifier(ShellClassifier())


def test_each_case_gets_its_label():
    cases = map(json.loads, Path(__file__).with_name("cases.jsonl").read_text().splitlines())
    assert [
        case for case in cases if most_severe(KUBE.classify_text(case["text"], None)).effect != case["effect"]
    ] == []


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("kubectl --kubeconfig /etc/k --context b get pods | grep web", "read"),
        ("kubectl get secrets", "read"),
        ("kubectl config current-context", "read"),
        ("kubectl exec web -- df -h", "read"),
        ("kubectl get secret db -o yaml", "write"),
        ("kubectl describe secret db", "write"),
        ("kubectl get -f x.yaml -o json", "write"),
        ("kubectl get $(cat kind) -o yaml", "write"),
        ("kubectl config view --raw", "write"),
        ("kubectl create token x", "write"),
        ("kubectl get pods -v=9", "write"),
        ("kubectl port-forward web 80", "write"),
    ],
)
def test_kubectl_inside_a_shell_command(command, effect):
    assert most_severe(ShellClassifier({"kubectl": KUBE.classify_remote}).classify(command)).effect == effect


def test_rules_match_wherever_the_flags_stand():
    [restart] = KUBE.classify_text("-n shop rollout restart deploy/web", None)
    assert covers("kubectl rollout restart *", restart)
    [inner] = KUBE.classify_text("exec web -- rm /tmp/x", None)
    assert catches("rm", inner)
    assert not covers("rm *", inner)


def test_the_flag_table_agrees_with_kubectls_help(tmp_path):
    """A flag that only one side knows is safe: it makes a call a write, or kubectl refuses it."""
    (tmp_path / "empty").touch()
    env, compared = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "empty")}, 0
    for command in commands():
        argv = [plain_kubectl(), *([*command.split(), "--help"] if command else ["options"])]
        text = subprocess.run(argv, env=env, capture_output=True, text=True).stdout
        for short, name, default in re.findall(r"^    (?:(-\w), )?(--[\w-]+)=(.*):$", text, re.MULTILINE):
            if spec := own_flags(command).get(name):
                optional = name in ("--dry-run", "--cascade", "--validate")
                assert spec.takes_value == (default not in ("true", "false") and not optional), (
                    command,
                    name,
                )
                assert not short or own_flags(command)[short] == spec
                compared += 1
    assert compared > 700

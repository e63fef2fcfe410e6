"""Classifies a kubectl call. It does no I/O."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from urllib.parse import unquote

from bridgelog.connectors.kube.invocation import KubectlInvocation, commands, parse
from bridgelog.connectors.kube.secrets import PLAIN_FORMATS, names_secrets, unmaskable
from bridgelog.core.actions import Action, Effect, Word, most_severe
from bridgelog.guards.shell.analysers.queries import label_in_query, why_held
from bridgelog.guards.shell.classifier import ShellClassifier

_HARMLESS_GLOBALS = (
    *("namespace", "request-timeout", "help", "v", "warnings-as-errors"),
    *("match-server-version", "disable-compression", "log-flush-frequency"),
)
_LOCAL_GLOBALS = ("cache-dir", "kuberc", "profile", "profile-output")
_LOCAL_FLAGS = {
    "cluster-info dump": ("output-directory",),
    "kustomize": (
        "output",
        "enable-alpha-plugins",
        "enable-helm",
        "helm-command",
        "load-restrictor",
        "mount",
    ),
}
_SHELLS = ("sh", "bash", "ash", "dash", "zsh", "ksh", "fish")
_NO_EDITOR = "It needs an editor. Use `patch`, or `apply -f`."
_NO_LISTENER = "It opens a listener on this machine. Use `get --raw`, or `exec` a client in a pod."
_COMMANDS = {
    "config": (
        "kubeconfig",
        "`config` reads or changes the kubeconfig. Use `auth whoami` or `cluster-info`, `-n` for another "
        "namespace, and another connection for another context.",
    ),
    "create token": ("credential", "It prints a credential. Use `auth can-i` to test access."),
    "proxy": ("listener", _NO_LISTENER),
    "port-forward": ("listener", _NO_LISTENER),
    "edit": ("interactive", _NO_EDITOR),
    "apply edit-last-applied": ("interactive", _NO_EDITOR),
    "plugin": ("plugin", "Plugins are not run. Use kubectl's own commands, which `help` lists."),
}


def refusals(call: KubectlInvocation, stdin: str | None) -> Iterator[tuple[str, str]]:
    """The reasons to refuse the call, each a rule's name and a sentence that quotes no flag's value."""
    if call.command in _COMMANDS:
        yield _COMMANDS[call.command]
    if is_unknown(call):
        yield (
            "plugin",
            "It is not one of kubectl's own commands, and plugins and aliases are not run. "
            "Put the verb first; `help` lists them.",
        )
    for flag in call.flags:
        if (flag.is_global and flag.name in _LOCAL_GLOBALS) or flag.name in _LOCAL_FLAGS.get(
            call.command, ()
        ):
            yield "local-effect", f"`--{flag.name}` uses this machine's files or programs. Leave it out."
        elif flag.is_global and flag.name not in _HARMLESS_GLOBALS and flag.name != "vmodule":
            yield (
                "target",
                f"`--{flag.name}` changes the target or the identity. Leave it out, or use another connection.",
            )
    if logs_requests(call):
        yield "credential", "That log level prints requests, with credentials and values. Use `-v=5` or less."
    if call.has("edit"):
        yield "interactive", _NO_EDITOR
    if call.has("interactive") or (not stdin and _wants_terminal(call)):
        yield "interactive", "There is no terminal. Drop `-it` or `-i`, and give the command after `--`."
    if any(re.search(r"(^|,)\"?https?://", value) for value in call.values("filename")):
        yield "url", "A manifest at a URL cannot be checked. Download it into your project first."
    if why := prints_secret(call) or (names_secrets(call) and unmaskable(call)):
        yield "secret-format", why


def is_unknown(call: KubectlInvocation) -> bool:
    """Whether it may be a plugin: kubectl runs `kubectl-foo` for `foo`, and `kubectl-create-foo` for `create foo`."""
    is_group = not call.command or any(each.startswith(f"{call.command} ") for each in commands())
    return is_group and bool(call.operands)


def logs_requests(call: KubectlInvocation) -> bool:
    return bool(call.values("vmodule")) or not all(re.fullmatch("[0-5]", level) for level in call.values("v"))


def raw_segments(call: KubectlInvocation) -> set[str]:
    return set(re.split("[/?#]", unquote(unquote(call.value("raw"))).lower()))


def prints_secret(call: KubectlInvocation) -> str | None:
    if "secrets" in raw_segments(call) or {"serviceaccounts", "token"} <= raw_segments(call):
        return "`--raw` cannot be masked on Secrets and tokens. Use `get secret NAME -o json`."
    if call.has("resolve"):
        return "`--resolve` prints Secrets' values. Use `set env --list` without it."
    return None


def _wants_terminal(call: KubectlInvocation) -> bool:
    inner = call.after_dashes
    is_shell = not inner or (len(inner) == 1 and posixpath.basename(inner[0]) in _SHELLS)
    return call.has("tty") and is_shell


_READS = frozenset(
    {
        *("", "get", "describe", "logs", "events", "explain", "diff", "wait", "kustomize", "version"),
        *("api-resources", "api-versions", "cluster-info", "cluster-info dump", "top", "top pod", "top node"),
        *("auth", "auth can-i", "auth whoami", "rollout", "rollout status", "rollout history"),
        *("apply view-last-applied", "help", "options", "completion"),
    }
)
_CONFIG_READS = ("current-context", "get-contexts", "get-clusters", "get-users")
# A GET of these reaches into a pod or a node, where it can do anything.
_RAW_GATEWAYS = frozenset({"exec", "attach", "portforward", "proxy"})
_REMOTE_FILE_EFFECTS = ("cache-dir", "kuberc", "profile", "profile-output", "output-directory")
# Stands for a word that is known only when it runs. No real argument can hold it.
_UNKNOWN = "\0"
_MOST_REFUSALS = 10


def without_program(arguments: Sequence[str]) -> Sequence[str]:
    return arguments[1:] if list(arguments[:1]) == ["kubectl"] else arguments


class KubeClassifier:
    def __init__(self, shell: ShellClassifier) -> None:
        self._shell = shell

    def classify_text(self, text: str, stdin: str | None) -> list[Action]:
        try:
            arguments = shlex.split(text.replace("\\\n", ""))
        except ValueError as error:
            return [Action(Effect.WRITE, "kube.unparsed", f"The arguments could not be parsed: {error}.")]
        return self.classify(parse(without_program(arguments)), stdin or "")

    def classify(self, call: KubectlInvocation, stdin: str) -> list[Action]:
        """Classifies a `kube_kubectl` call."""
        # Each action holds all the arguments, and one is enough to refuse the call.
        first = islice(refusals(call, stdin), _MOST_REFUSALS)
        refused = [_action(call, Effect.FORBIDDEN, *each) for each in first]
        return refused or self._effects(call, stdin)

    def classify_remote(self, argv: Sequence[Word], stdin: str | None) -> list[Action]:
        """Classifies kubectl in a shell command. It uses the server's kubeconfig, and its output is unfiltered."""
        call = parse([_UNKNOWN if word is None else word for word in argv[1:]])
        if call.command == "config" and call.operands[:1] and call.operands[0] in _CONFIG_READS:
            actions = [_action(call, Effect.READ, "read", "It lists names from the kubeconfig.")]
        else:
            actions = self._effects(call, stdin)
        if doubt := _remote_doubt(call):
            shows_secret = doubt[0] == "credential" and (
                call.command == "create token" or (names_secrets(call) and call.format not in PLAIN_FORMATS)
            )
            actions.insert(0, replace(_action(call, Effect.WRITE, *doubt), shows_secret=shows_secret))
        return actions

    def _effects(self, call: KubectlInvocation, stdin: str | None) -> list[Action]:
        name = f"`kubectl {call.command}`"
        if is_unknown(call):
            return [_action(call, Effect.WRITE, "plugin", "It is not one of kubectl's own commands.")]
        if unknown := next((flag for flag in call.flags if not flag.known), None):
            why = f"Bridgelog does not know the flag `{unknown.name[:40]}` of {name}."
            return [_action(call, Effect.WRITE, "unknown-flag", why)]
        if call.has("help"):
            return [_action(call, Effect.READ, "read", "It prints help.")]
        if call.command == "exec" and call.after_dashes and len(call.before_dashes) <= 1:
            return self._exec(call, stdin)
        if raw_segments(call) & _RAW_GATEWAYS:
            return [_action(call, Effect.WRITE, "raw", "The path leads into a pod or a node.")]
        if label := _bare_label(call):
            why = why_held(f"kubectl -o {call.format}", label)
            return [replace(_action(call, Effect.WRITE, "bare-credential", why), shows_secret=True)]
        if call.command in _READS:
            return [_action(call, Effect.READ, "read", f"{name} only reads.")]
        if _only_lists(call):
            return [_action(call, Effect.READ, "read", f"{name} with `--list` and no change only reads.")]
        if _is_dry_run(call):
            return [_action(call, Effect.READ, "dry-run", "A dry run changes nothing.")]
        return [_action(call, Effect.WRITE, "write", f"{name} can change the cluster or this machine.")]

    def _exec(self, call: KubectlInvocation, stdin: str | None) -> list[Action]:
        """Classifies `kubectl exec`. Allow rules must name it; ask and deny rules may name the inner command."""
        given = (stdin or None) if call.has("stdin") else ""
        inner = self._shell.classify_words(_known(call.after_dashes), stdin=given)
        outer = _action(call, Effect.READ, "", "")
        spellings = [words for action in inner for words in (action.words, *action.aliases) if words]
        showing = [action for action in inner if action.shows_secret]
        action = replace(most_severe(showing + inner), shows_secret=bool(showing))
        return [replace(action, words=outer.words, aliases=(*outer.aliases, *spellings))]


def _bare_label(call: KubectlInvocation) -> str | None:
    """The secret whose value a read's JSONPath, template or column would print without its name."""
    if not (call.command in _READS or _is_dry_run(call)):
        return None
    # A service account's `secrets` are only names.
    if call.operands and re.fullmatch(r"(?i)(?:sa|serviceaccounts?)(?:/.*)?", call.operands[0]):
        return None
    template = call.value("template") or call.value("output").partition("=")[2]
    queries = template.split(",") if call.format == "custom-columns" else [template]
    return next(filter(None, map(label_in_query, queries)), None)


def _only_lists(call: KubectlInvocation) -> bool:
    changes = any("=" in each or each.endswith("-") for each in call.operands)
    return (
        call.command in ("set env", "label", "annotate")
        and call.has("list")
        and not (changes or call.values("env") or call.values("from"))
    )


def _is_dry_run(call: KubectlInvocation) -> bool:
    # `--raw` ignores the flag, and so did `replace --force` in older versions.
    if call.values("raw") or (call.command == "replace" and call.has("force")):
        return False
    return call.values("dry-run") in (["client"], ["server"], ["true"]) or call.values("local") == ["true"]


def _remote_doubt(call: KubectlInvocation) -> tuple[str, str] | None:
    outer = (
        call.arguments[: len(call.arguments) - len(call.after_dashes)]
        if call.verb == "exec"
        else call.arguments
    )
    # Such a word may be a flag or `secret`, or split into several words. Logs show neither.
    if _UNKNOWN in outer and call.command not in ("logs", "top pod", "top node", "rollout status"):
        return "dynamic", "Some of kubectl's arguments are known only when it runs."
    from_files = any(map(call.values, ("filename", "kustomize")))
    prints_objects = call.format not in PLAIN_FORMATS or call.command in ("diff", "apply view-last-applied")
    if (
        logs_requests(call)
        or prints_secret(call)
        or call.command in ("create token", "kustomize")
        or ((names_secrets(call) or from_files) and (prints_objects or call.command == "describe"))
    ):
        return "credential", "It may print credentials or a Secret's values, which cannot be masked here."
    if any(map(call.values, _REMOTE_FILE_EFFECTS)):
        return "local-effect", "It writes files, or takes defaults from one."
    if any(map(call.values, ("server", "insecure-skip-tls-verify"))):
        return "target", "It may send the kubeconfig's credentials to another server."
    return None


def _known(words: Sequence[str]) -> tuple[Word, ...]:
    return tuple(None if word == _UNKNOWN else word for word in words)


def _action(call: KubectlInvocation, effect: Effect, rule: str, why: str) -> Action:
    """Makes an action whose words are as typed, except that flags before the verb move to the end."""
    rest = [(at, word) for at, word in enumerate(call.arguments) if at not in call.command_positions]
    start = call.command_positions[0] if call.command_positions else 0
    leading, trailing = [word for at, word in rest if at < start], [word for at, word in rest if at >= start]
    end = trailing.index("--") if "--" in trailing else len(trailing)
    words = ("kubectl", *call.command.split(), *trailing[:end], *leading, *trailing[end:])
    aliases = (_known(("kubectl", *call.arguments)), _known(("kubectl", *call.argv)))
    return Action(effect, f"kube.{rule}", why, _known(words), aliases)

"""Parses a `kubectl` command that an agent runs in its own shell."""

from bridgelog.config.model import Connection
from bridgelog.connectors.clients import ClientCommand, Clients, Endpoint, EndpointMatch
from bridgelog.connectors.kube.classifier import refusals
from bridgelog.connectors.kube.invocation import parse
from bridgelog.connectors.kube.kubeconfig import current_context
from bridgelog.connectors.kube.options import KUBECTL, SCHEME, KubeOptions
from bridgelog.connectors.kube.secrets import MASK, Redactor
from bridgelog.guards.shell.outline import Invocation

# Flags that the saved connection replaces.
_CONNECTION_FLAGS = ("context", "kubeconfig", "token", "password")


class KubeClients(Clients):
    programs = ("kubectl",)

    def read(self, command: Invocation, *, reads_files: bool) -> ClientCommand:
        call, redactor = parse(command.arguments), Redactor()
        # Collects the Secrets' values in the command into `redactor.values`.
        redactor.facts(call, command.input)
        context = call.value("context")
        if not context and reads_files and not call.value("server") and not call.value("cluster"):
            files = call.value("kubeconfig") or command.variables.get("KUBECONFIG")
            context = current_context((KubeOptions(kubeconfig=files) if files else KubeOptions()).files)
        reach = ClientCommand(Endpoint(context), [*call.values("token"), *call.values("password")])
        reach.secrets = dict.fromkeys(redactor.values, MASK)
        left_out = set()
        for flag in call.flags:
            if flag.is_global and flag.name in _CONNECTION_FLAGS:
                is_one_word = command.arguments[flag.position].startswith(f"--{flag.name}=")
                left_out |= {flag.position, flag.position - (not is_one_word)}
        args = [word for position, word in enumerate(command.arguments) if position not in left_out]
        if args and not any(refusals(parse(args), command.input)):
            reach.tool, reach.arguments = KUBECTL.name, {"args": args}
            if command.input:
                reach.arguments["stdin"] = command.input
        return reach

    def fit(self, typed: Endpoint, name: str, connection: Connection, *, resolve: bool) -> EndpointMatch:
        return (
            EndpointMatch.SERVES
            if connection.target.strip()[len(SCHEME) :] == typed.host
            else EndpointMatch.ELSEWHERE
        )

"""Finds the GETs and name lookups that are not reads: those that act, and those that carry data to another host."""

import re
from urllib.parse import unquote

from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.placeholders import GUESS, ID, LOOSE, ONE, STAR, UNKNOWN, is_open, shown
from bridgelog.guards.shell.usage import Usage

_URL = re.compile(r"(?:\w+://)?(?P<host>[^/?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*).*", re.DOTALL)
_LOOPBACK = re.compile(
    rf"(?:[^@]*@)?(?:localhost|127(?:\.\d+){{3}}|0\.0\.0\.0|\[::1\])(?::[\d{ID}{UNKNOWN}{LOOSE}]*)?",
    re.IGNORECASE,
)
# A host that is all unknown, as in a loop over a list of hosts, is where the request goes and not what it carries.
_ANY_HOST = re.compile(
    rf"[\w-]*[{ID}{UNKNOWN}{LOOSE}](?:(?:\.[\w-]+)*\.(?:internal|local|lan|svc))?(?::\d+)?"
)

# Words that are an action wherever they begin a path segment, as in `/deleteUser` and `/cache/clear-all`.
_VERBS = (
    "shutdown|restart|reboot|reload|reset|flush|purge|delete|remove|destroy|truncate|kill|terminate|clear|invalidate"
    "|evict|drain|undeploy|redeploy|disable|enable|revoke|rotate|cancel|unlock|reindex|rebuild|wipe|trigger"
)
# Words that are also nouns, and so are an action only as the whole of the last segment.
_LAST_WORDS = (
    "deploy|stop|start|pause|resume|suspend|quit|quitquitquit|abortabortabort|exit|halt|drop|refresh|rollback|promote"
    "|failover|forcemerge|optimize|expire|execute|exec|run|retry|create|update|migrate|install|uninstall|approve"
    "|activate|deactivate|logout|unsubscribe|flushall|flushdb|buildwithparameters|quietdown|saferestart|safeexit|gc"
)
_ACTION_SEGMENT = re.compile(rf"(?:do-|force-)?(?:{_VERBS})(?:-[a-z-]+)?")
_ACTION_LAST = re.compile(_LAST_WORDS)
# Endings that make it a report about the action, or a static file.
_REPORT = re.compile(
    r"[/-](?:status|state|stats|history|logs?|count|info|policy|progress)$"
    r"|\.(?:html?|css|js|png|svg|jpe?g|gif|ico|md|txt|sh|ya?ml|gz|zip)$"
)
_OPERATION_KEY = re.compile(r"_?(?:action|act|cmd|command|op|operation|do|method)", re.IGNORECASE)
_READING_OPERATION = re.compile(
    r"(?:get|list|show|view|read|describe|query|search|select|find|fetch|check|ping|health|info|stat|count|head|open"
    r"|version|help|raw|history|display|browse|preview|detail|lookup|report|metrics|index$|home$|log[io]n$|signin$|logs?$"
    r"|post$|put$)[\w.-]*|\w*(?:status|summary|stats|list|info)|",
    re.IGNORECASE,
)
_ACTION_KEY = re.compile(rf"(?:{_VERBS}|commit|optimize|stream\.body)", re.IGNORECASE)

_IDENTIFYING = frozenset({"hostname", "id", "logname", "uname", "whoami"})
_DATA = ("-d", "--data", "--data-raw", "--data-urlencode", "--json")
_HEADERS = ("-H", "--header", "-b", "--cookie", "-A", "-U", "--user-agent", "-e", "--referer", "-u", "--user")
_DETOURS = ("-x", "--proxy", "--resolve", "--connect-to")


def check_request(usage: Usage, context: Context) -> None:
    """Marks a call of curl or wget as a write if it is more than a read."""
    # An unquoted `?` is a wildcard to the shell, which leaves it as it is.
    urls = [_URL.fullmatch(url.replace(ONE, "?")) for url in usage.operands + usage.values("--url")]
    in_query = usage.values(*_DATA) if usage.has("-G", "--get") else []
    sends_file = any(_names_file(name, value) for name, value in usage.options)
    sent = usage.values(*_DATA, *_HEADERS, *_DETOURS, "-r", "--range")
    for url in filter(None, urls):
        if action := _action_in(url["path"], "&".join([url["query"], *in_query])):
            why = f"The URL has `{shown(action)}`, so this GET may make the server do something."
            usage.mark_write("action-url", why)
        is_local = _LOOPBACK.fullmatch(url["host"]) or usage.has("--unix-socket")
        if is_local and not usage.has(*_DETOURS):
            continue
        host = "" if _ANY_HOST.fullmatch(url["host"]) else url["host"]
        if sends_file or any(_is_output(text, context) for text in [host, url["path"], url["query"], *sent]):
            _mark_sending(usage)


def check_lookup(usage: Usage, context: Context) -> None:
    """Marks a program that resolves its arguments as a write if a name carries data."""
    names = [
        name for name in usage.operands + [value for _, value in usage.options] if _is_output(name, context)
    ]
    servers = [word for word in usage.operands if word.startswith("@")]
    if usage.title in ("host", "nslookup"):
        servers = usage.operands[1:]
    asks_elsewhere = any("." in server and not _LOOPBACK.fullmatch(server.lstrip("@")) for server in servers)
    if any(asks_elsewhere or ("." in name and not _ANY_HOST.fullmatch(name)) for name in names):
        _mark_sending(usage)


def _mark_sending(usage: Usage) -> None:
    why = f"`{usage.title}` would send a file's content, a command's output or a variable to another host."
    usage.mark_write("sends-data", why)


def _is_output(text: str, context: Context) -> bool:
    """Whether it holds what a command printed. A number, such as a date or a loop's counter, does not count."""
    if ID in text and any(_IDENTIFYING.intersection(each.words[:1]) for each in context.analysis.actions):
        return True
    return is_open(text) or (GUESS in text and STAR in text)


def _names_file(option: str, value: str) -> bool:
    if option == "--data-urlencode":
        return "@" in value.partition("=")[0]
    return option in _DATA and option != "--data-raw" and value.startswith("@")


def _action_in(path: str, query: str) -> str | None:
    """The part of a URL that looks like an action."""
    path = unquote(path.replace(GUESS, "")).rstrip("/")
    if not _REPORT.search(path.lower().replace("_", "-")):
        for segment in path.split("/"):
            name = re.split("[.;]", segment)[0].strip("_")
            words = re.sub("(?<=[a-z])(?=[A-Z])|_", "-", name).lower()
            is_last = path.endswith("/" + segment)
            if _ACTION_SEGMENT.fullmatch(words) or (is_last and _ACTION_LAST.fullmatch(name.lower())):
                return f"/{segment}"
    if re.search("/job/[^/]+/build$", path):
        return "/build"
    for parameter in re.split("[&;]", unquote(query.replace(GUESS, ""))):
        key, _, value = parameter.partition("=")
        if _OPERATION_KEY.fullmatch(key) and not _READING_OPERATION.fullmatch(value):
            return parameter
        if _ACTION_KEY.fullmatch(key) and value.lower() not in ("0", "false", "no"):
            return key
    return None

"""Finds what lets an awk program write or run something: `system`, pipes, and `print >`."""

import re

from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.placeholders import ID, LOOSE, is_exact
from bridgelog.guards.shell.usage import Usage

_TOKEN = re.compile(
    r"""(?:[ \t\r]|\\\n)++|\#[^\n]*+|"(?:[^"\\\n]|\\.)*+"|[A-Za-z_]\w*+|[0-9.]++|\|\||&&|\+\+|--|>=|.""",
    re.DOTALL,
)
# Some awks end a regex at a slash inside brackets, so such a one must hold nothing that could be code.
_REGEX = re.compile(r"/(?:[^/\\\n\[]|\\.|\[\^?+\]?+(?:\[:[a-z]+:\]|[^]\\\n]|\\.)*+\])*+/")
_UNESCAPED_SLASH = re.compile(r"(?<!\\)/")
_COULD_BE_CODE = re.compile(r'["#|>@]|system|getline|ENVIRON|ARGV')
_BEFORE_AN_OPERAND = {"print", "printf", "return", "case", "do", "else", "in", "exit"}
_REFUSED = {
    "system": "runs a command with `system`",
    "|": "pipes to or from a command",
    "@": "loads code or calls a function by name",
    "ARGV": "chooses its own input files",
    "SYMTAB": "can reach any variable",
    "ENVIRON": "reads the environment, which holds credentials",
    '"': "has a string that does not end",
}
_TERMINAL = ('"/dev/stderr"', '"/dev/stdout"', '"/dev/null"')
_FIELD_PICKER = re.compile(r'[^"{]*+\{ *+print ++\$(?:[0-9]+|NF)(?:[ ;]|exit)*+\} *+')


def analyse_awk(usage: Usage, context: Context) -> str | None:
    scripts = usage.values("-e", "--source") or [usage.operands.pop(0) if usage.operands else ""]
    script = "\n".join(scripts)
    if not is_exact(script.replace(ID, "0")):
        usage.mark_write("dynamic-argument", f"The program for `{usage.title}` is known only when it runs.")
    elif problem := _problem(script):
        usage.mark_write("script", f"The `{usage.title}` program {problem}.")
    if any(operand.startswith("/inet") for operand in usage.operands):
        usage.mark_write("operand", f"`{usage.title}` would open a network connection.")
    usage.operands = [operand for operand in usage.operands if not re.match(r"\w+=", operand)]
    stdin = LOOSE if usage.operands else context.stdin.take()
    return ID if stdin.strip() == ID and _FIELD_PICKER.fullmatch(script) else LOOSE


def _problem(script: str) -> str | None:
    tokens = _tokens(script)
    if tokens is None:
        return "has a `/` that awks read differently"
    depth, printing_at, getting = 0, None, False
    for index, token in enumerate(tokens):
        if token in _REFUSED:
            return _REFUSED[token]
        if token in ("(", "[", ")", "]"):
            depth += 1 if token in "([" else -1
        elif token in ("print", "printf"):
            printing_at = depth
        elif token == "getline":
            getting = True
        elif token in (";", "}") or (token == "\n" and _ends_operand(tokens[index - 1])):
            printing_at, getting = None, False
        elif token == "<" and getting:
            return "reads another file with `getline`"
        elif token == ">" and printing_at is not None and depth <= printing_at:
            target, after = [*tokens[index + 1 : index + 3], ";", ";"][:2]
            if target not in _TERMINAL or after not in (";", "}", "\n"):
                return "writes to a file"
    return None


def _ends_operand(token: str) -> bool:
    return token in (")", "]", "++", "--", "//") or token[0] in '"._' or token[0].isalnum()


def _tokens(script: str) -> list[str] | None:
    """Returns the tokens without blanks and comments, and with `//` for each regex. None if it is ambiguous."""
    tokens: list[str] = []
    # For each open parenthesis, whether it holds a condition, after which a statement starts.
    conditions: list[bool] = []
    position, divides = 0, False
    while found := _TOKEN.match(script, position):
        token, position = found[0], found.end()
        if token[0] in " \t\r#" or token.startswith("\\\n"):
            continue
        if token == "/" and tokens[-1:] in (["length"], ["++"], ["--"], ["getline"], ["$"]):
            return None
        if token == "/" and not divides:
            if not (regex := _REGEX.match(script, found.start())):
                return None
            if _UNESCAPED_SLASH.search(regex[0][1:-1]) and _COULD_BE_CODE.search(regex[0]):
                return None
            token, position = "//", regex.end()
        divides = _ends_operand(token) and token not in _BEFORE_AN_OPERAND
        if token == "(":
            conditions.append(tokens[-1:] in (["if"], ["while"], ["for"]))
        elif token == ")" and conditions and conditions.pop():
            divides = False
        tokens.append(token)
    return tokens

"""Shell functions, which are judged by their bodies with the arguments of each call."""

from collections.abc import Sequence

from bridgelog.core.actions import Effect
from bridgelog.guards.shell import variables
from bridgelog.guards.shell.builtins import BUILTINS
from bridgelog.guards.shell.catalog import find_program
from bridgelog.guards.shell.context import Context, merged
from bridgelog.guards.shell.expansion import ITEM_GAP
from bridgelog.guards.shell.placeholders import LOOSE, UNKNOWN, is_exact, is_open, shown
from bridgelog.guards.shell.syntax import Function

# A scope lists the definitions that a function may have under `name()`, by their index in `Analysis.functions`.
_KEY = "{}()"


def define_function(function: Function, context: Context) -> None:
    functions = context.analysis.functions
    if function.name in BUILTINS or find_program(function.name):
        context.report(
            Effect.WRITE, "shadowing", f"The function `{shown(function.name)}` replaces a known command."
        )
    context.scope[_KEY.format(function.name)] = (str(len(functions)),)
    functions.append(function)


def is_function(name: str, context: Context) -> bool:
    return bool(context.analysis.functions) and _KEY.format(name) in context.scope


def set_arguments(arguments: Sequence[str], context: Context) -> None:
    """Sets `$1`, `$2`… and `$@`."""
    for name in [name for name in context.scope if name.isdigit() and name != "0"]:
        context.scope[name] = (LOOSE,)
    context.scope["@"] = (ITEM_GAP.join(arguments),)
    for number, argument in enumerate(arguments, 1):
        variables.check_for_code(argument, context)
        if LOOSE in argument:
            break
        if is_exact(argument) or is_open(argument):
            context.scope[str(number)] = (argument.replace(UNKNOWN, LOOSE),)
            continue
        # A wildcard moves the rest along by any number of places.
        for later in range(number, max(len(arguments), 9) + 1):
            context.analysis.spend(len(arguments))
            context.scope[str(later)] = tuple(
                text.replace(UNKNOWN, LOOSE) for text in arguments[number - 1 :]
            )
        break


def call_function(argv: Sequence[str], context: Context) -> str:
    name, analysis = argv[0], context.analysis
    if name in context.callers:
        if context.forked:
            context.report(
                Effect.FORBIDDEN, "fork-bomb", f"`{shown(name)}` starts copies of itself without end."
            )
        else:
            context.report(Effect.WRITE, "opaque", f"The function `{shown(name)}` calls itself.")
        return LOOSE
    for definition in context.scope[_KEY.format(name)]:
        if definition == LOOSE:
            analysis.run_command(argv, context)
            continue
        function = analysis.functions[int(definition)]
        analysis.called.add(id(function))
        inner, first_exit = context.deeper().branch(), len(analysis.exits)
        inner.callers, inner.forked = (*context.callers, name), False
        set_arguments(argv[1:], inner)
        analysis.walk(function.body, inner)
        # An assignment may have been `local`, so the old values stay possible.
        after = merged([context.scope, inner.scope, *analysis.exits[first_exit:]])
        context.scope.update(
            {key: values for key, values in after.items() if not (key.isdigit() or key == "@")}
        )
    return LOOSE


def check_uncalled_functions(first: int, context: Context) -> None:
    """Judges the functions that the script never calls.

    The shell itself calls some, such as `command_not_found_handle`.
    """
    analysis = context.analysis
    for number, function in enumerate(analysis.functions[first:], first):
        if id(function) not in analysis.called:
            inner = context.branch()
            inner.scope[_KEY.format(function.name)] = (str(number),)
            call_function([function.name, LOOSE], inner)

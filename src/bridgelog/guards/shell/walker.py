"""Follows a syntax tree along every path that it may take. Each function returns what its node may print."""

from dataclasses import replace
from itertools import count

from bridgelog.core.actions import Effect
from bridgelog.guards.shell import syntax, variables
from bridgelog.guards.shell.builtins import DECLARERS
from bridgelog.guards.shell.context import Context, Input, Scope, merged, merged_content
from bridgelog.guards.shell.expansion import ITEM_GAP, evaluate_arithmetic, expand, expand_text
from bridgelog.guards.shell.functions import call_function, define_function, is_function
from bridgelog.guards.shell.placeholders import LOOSE, ONE, UNKNOWN, is_exact, some_lines_of
from bridgelog.guards.shell.redirections import apply_redirects
from bridgelog.guards.shell.syntax import Node

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


def walk(node: Node, context: Context) -> str:
    context.analysis.spend(1)
    match node:
        case syntax.Simple():
            return _simple(node, context)
        case syntax.ShellPipeline():
            return _pipeline(node, context)
        case syntax.Block():
            return _any_of([walk(command, context) for command in node.commands])
        case syntax.Chain():
            return _chain(node, context)
        case syntax.Subshell():
            return walk(node.body, context.branch(forked=True))
        case syntax.Choice():
            arms = [context.branch() for _ in node.arms]
            outputs = list(map(walk, node.arms, arms))
            _merge_scopes(context, [arm.scope for arm in arms])
            return _any_of(outputs)
        case syntax.Loop():
            return _loop(node, context)
        case syntax.Redirected():
            stdin, files, diverted = apply_redirects(node.redirects, context)
            output = walk(node.body, replace(context, stdin=stdin, outputs=files))
            return LOOSE if diverted else output
        case syntax.Function():
            define_function(node, context)
        case syntax.Evaluation():
            _evaluate(node, context)
    return ""


def _pipeline(pipeline: syntax.ShellPipeline, context: Context) -> str:
    printed = context.analysis.printed
    first = len(printed)
    output = walk(pipeline.stages[0], context.branch(forked=True))
    for stage in pipeline.stages[1:]:
        piped = printed[first:]
        output = walk(stage, context.branch(Input(output, content=merged_content(piped)), forked=True))
        del printed[first : first + len(piped)]
    return output


def _any_of(outputs: list[str]) -> str:
    return some_lines_of("\n".join(dict.fromkeys(filter(None, outputs))))


def _merge_scopes(context: Context, scopes: list[Scope]) -> None:
    context.analysis.spend(sum(len(values) for scope in scopes for values in scope.values()) // 8)
    context.scope.update(merged(scopes))


def _chain(chain: syntax.Chain, context: Context) -> str:
    outputs = [walk(chain.first, context)]
    current, previous = context.branch(), chain.rest[0][0]
    for operator, command in chain.rest:
        if operator != previous:
            current, previous = context.branch(), operator
        outputs.append(walk(command, current))
        _merge_scopes(context, [context.scope, current.scope])
    return _any_of(outputs)


def _loop(loop: syntax.Loop, context: Context) -> str:
    """Walks a loop's body repeatedly, until another iteration would see no new values."""
    analysis = context.analysis
    items = [item.replace(LOOSE, UNKNOWN) for items in expand(loop.items, context) for item in items]
    for iteration in count(1):
        before, current = dict(context.scope), context.branch()
        first_action, first_exit = len(analysis.actions), len(analysis.exits)
        if loop.variable:
            variables.assign(loop.variable, tuple(dict.fromkeys(items)) or (UNKNOWN,), current)
        output = walk(loop.body, current)
        _merge_scopes(context, [before, current.scope, *analysis.exits[first_exit:]])
        # A variable that was not set before was already taken to be anything.
        changed = [name for name, values in before.items() if context.scope[name] != values]
        if all(name == loop.variable or LOOSE in before[name] for name in changed):
            break
        del analysis.actions[first_action:]
        if iteration > 1:
            context.scope.update({name: (*context.scope[name], LOOSE) for name in changed})
    context.stdin.touched = True
    return some_lines_of(output)


def _evaluate(node: syntax.Evaluation, context: Context) -> None:
    compares = any(word in _COMPARISONS or word == "-v" for word in node.words)
    for word in node.words:
        for text in expand_text(word, context):
            if compares:
                evaluate_arithmetic(text, context)


def _simple(command: syntax.Simple, context: Context) -> str:
    alternatives = _expand_command(command.words, context)
    # `$(<file)` is `$(cat file)`.
    reader, is_silent = alternatives[0] or ["cat"], _is_silent(alternatives, command)
    stdin, files, diverted = apply_redirects(command.redirects, context, reader, is_silent=is_silent)
    if not command.words:
        for assignment in command.assignments:
            _assign(assignment, context, exported=False)
        return stdin.text if command.redirects else ""
    if ["exec"] in alternatives and stdin is not context.stdin:
        context.stdin.text, context.stdin.files = LOOSE, stdin.files
    outputs, scopes = [], []
    for argv in alternatives:
        current = context
        if len(alternatives) > 1 or command.assignments or command.redirects:
            current = context.branch(stdin)
            current.outputs = files
        for assignment in command.assignments:
            if not (assignment.name == "IFS" and argv[:1] == ["read"]):
                _assign(assignment, current, exported=True)
        outputs.append(_run(argv, command.words[0], current))
        scopes.append(current.scope)
    if scopes[0] is not context.scope:
        # Whether `x=1 command` leaves `x` set depends on the command and on the shell.
        kept = {a.name: context.scope.get(a.name, (LOOSE,)) for a in command.assignments}
        _merge_scopes(context, [*scopes, scopes[0] | kept] if kept else scopes)
    return LOOSE if diverted else outputs[0] if len(outputs) == 1 else _any_of(outputs)


def _is_silent(alternatives: list[list[str]], command: syntax.Simple) -> bool:
    """Whether the command prints at most an empty line."""
    if alternatives == [["cat"]]:
        inputs = [(r.operator, r.target) for r in command.redirects if r.operator != ">"]
        return inputs == [("<", "/dev/null")] and not any(r.descriptor for r in command.redirects)
    return all(argv in ([], [":"], ["true"], ["echo"], ["echo", ""], ["echo", "-n"]) for argv in alternatives)


def _expand_command(words: list[syntax.RawWord], context: Context) -> list[list[str]]:
    if not words or words[0] not in DECLARERS:
        return expand(words, context)
    # `export a=$b` is not split.
    quoted = [word if isinstance(word, str) or not _is_assignment(word) else _quoted(word) for word in words]
    return [[text.replace(UNKNOWN, LOOSE) for text in argv] for argv in expand(quoted, context)]


def _is_assignment(word: syntax.Parts) -> bool:
    return isinstance(word[0], syntax.Text) and "=" in word[0].value


def _quoted(word: syntax.Parts) -> syntax.Parts:
    expansions = (syntax.Parameter, syntax.Substitution)
    return tuple(replace(part, quoted=True) if isinstance(part, expansions) else part for part in word)


def _run(argv: list[str], first: syntax.RawWord, context: Context) -> str:
    is_literal = isinstance(first, str) or all(isinstance(part, syntax.Text) for part in first)
    if not is_literal and all(map(is_exact, argv[:1])):
        context.report(Effect.WRITE, "dynamic-command", "The program's name comes from a variable.")
    if not argv:
        return ""
    if is_function(argv[0], context):
        return call_function(argv, context)
    return context.analysis.run_command(argv, context)


def _assign(assignment: syntax.Assignment, context: Context, *, exported: bool) -> None:
    if assignment.is_array:
        values = tuple(ITEM_GAP.join(items) for items in expand(assignment.values, context))
        if any("]=" in value or f"{ONE}=" in value for value in values):
            context.report(Effect.WRITE, "opaque", "An array with subscripts is not followed.")
    else:
        values = expand_text(assignment.values[0], context)
    if assignment.appends:
        gap = ITEM_GAP if assignment.is_array else ""
        starts = variables.values_of(assignment.name, context)
        context.analysis.spend(len(starts) * len(values))
        values = tuple(start + gap + value for start in starts for value in values)
    variables.assign(assignment.name, values, context, exported=exported)

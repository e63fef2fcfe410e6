"""Traces secret columns to a query's result, through aliases, expressions and subqueries.

It imports sqlglot, which is slow to load, so import it only for a statement that names a secret.
"""

import logging
from collections.abc import Callable, Sequence

import sqlglot
from sqlglot import exp

from bridgelog.connectors.sql.classifier.secrets import is_secret_label
from bridgelog.connectors.sql.classifier.tokens import Dialect

# Its warnings quote the SQL.
logging.getLogger("sqlglot").disabled = True

# These give a count or a truth value, whatever they are given.
_OPAQUE = (exp.Count, exp.Predicate, exp.Length, exp.Exists, exp.Where)
# These take a literal as text. Other functions take it as the key to look up, as `current_setting` does.
_TAKES_TEXT = (exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Concat, exp.ConcatWs, exp.Cast, exp.Replace)
_MAX_RENAMINGS = 20
# Parsing takes about a second for this much.
_LONGEST_PARSED = 100_000


def trace(
    sql: str, dialect: Dialect, is_secret: Callable[[str], bool], secret_parameter: bool = False
) -> "Lineage | None":
    """Parses a statement and finds the aliases of its secrets. Returns None if it cannot be followed."""
    if len(sql) > _LONGEST_PARSED:
        return None
    try:
        tree = sqlglot.parse_one(sql, read="postgres" if dialect == "postgresql" else dialect)
        lineage = Lineage(tree, is_secret, secret_parameter)
        return lineage if lineage.find_aliases() and _branches(tree) else None
    except Exception:
        # sqlglot raises more than its own errors, and they quote the SQL.
        return None


def _branches(query: exp.Expr) -> list[list[exp.Expr]]:
    """The select list of each side of a union."""
    if isinstance(query, exp.SetOperation):
        return _branches(query.this) + _branches(query.expression)
    if isinstance(query, exp.Subquery | exp.CTE | exp.Lateral):
        return _branches(query.this)
    source = query if isinstance(query, exp.Select) else query.args.get("returning")
    return [source.expressions] if source else []


class Lineage:
    def __init__(self, tree: exp.Expr, is_secret: Callable[[str], bool], secret_parameter: bool) -> None:
        """`secret_parameter` says that a parameter may be the name of a secret."""
        self._secret_parameter = secret_parameter
        self._tree = tree
        self._is_named_secret = is_secret
        # The names given to secrets anywhere in the statement. Scopes are ignored, which can only mask more.
        self._aliases: set[str] = set()

    def find_aliases(self) -> bool:
        """Collects the names given to secrets. Returns False if they are renamed too many times over."""
        kinds = (exp.Subquery, exp.CTE, exp.Lateral, exp.Table, exp.Unnest, exp.Values)
        sources = list(self._tree.find_all(*kinds))
        for _ in range(_MAX_RENAMINGS):
            before = len(self._aliases)
            for source in sources:
                self._learn(source)
            if len(self._aliases) == before:
                return True
        return False

    def secret_positions(self, columns: Sequence[str]) -> frozenset[int]:
        """The positions in a result with these column names that are named like a secret, or made from one."""
        named = (at for at, name in enumerate(columns) if "(" not in name and self._is_named_secret(name))
        try:
            return frozenset(named).union(self._secret_among(self._tree, columns))
        except Exception:
            # Such as an expression that is nested too deeply.
            return frozenset(range(len(columns)))

    def shows_secret(self) -> bool:
        """Whether the select list has a secret, as far as that can be told without the result's columns."""
        try:
            outputs = [output for branch in _branches(self._tree) for output in branch]
            return any(bool(self._aliases) if each.is_star else self._reveals(each) for each in outputs)
        except RecursionError:
            return True

    def has_star(self) -> bool:
        return any(output.is_star for branch in _branches(self._tree) for output in branch)

    def _learn(self, source: exp.Expr) -> None:
        names = source.alias_column_names
        if branches := _branches(source):
            names = names + [each.output_name for each in branches[0][len(names) :]]
            found = [names[at] for at in self._secret_among(source, names)]
            # The server names such a column, or the table's name stands for the whole row.
            found += [source.alias] * bool(found) + ["*"] * ("" in found)
        else:
            # Unless they are named here, a function names its own columns, as `json_each` does `value`.
            given = [source.alias, *(names or ["*", "value"])]
            found = given if not source.name and self._reveals(source) else []
        self._aliases.update(name.lower() for name in found if name)

    def _secret_among(self, query: exp.Expr, columns: Sequence[str]) -> set[int]:
        found: set[int] = set()
        for outputs in _branches(query):
            stars = [at for at, output in enumerate(outputs) if output.is_star]
            # What a star adds moves everything after it.
            shift = len(columns) - len(outputs)
            for at, output in enumerate(outputs):
                first = at + shift if stars and at > stars[-1] else at
                last = at + shift if stars and at >= stars[0] else at
                places = range(max(first, 0), min(last + 1, len(columns)))
                if output.is_star:
                    found.update(
                        place for place in places if "*" in self._aliases or self._is_secret(columns[place])
                    )
                elif self._reveals(output):
                    found.update(places)
        return found

    def _is_secret(self, name: str) -> bool:
        return name.lower() in self._aliases or self._is_named_secret(name)

    def _reveals(self, node: exp.Expr) -> bool:
        if isinstance(node, _OPAQUE):
            return False
        if isinstance(node, exp.Column):
            return self._is_secret(node.table if node.is_star else node.name)
        if isinstance(node, exp.JSONPathKey | exp.SessionParameter):
            return self._is_named_secret(node.name)
        if isinstance(node, exp.Literal | exp.Parameter | exp.Placeholder):
            is_key = isinstance(node.parent, exp.Func | exp.Bracket) and not isinstance(
                node.parent, _TAKES_TEXT
            )
            return is_key and (
                is_secret_label(node.name) if isinstance(node, exp.Literal) else self._secret_parameter
            )
        if isinstance(node, exp.Window):
            return self._reveals(node.this)
        return any(
            map(self._reveals, node.expressions if isinstance(node, exp.Select) else node.iter_expressions())
        )

"""What a database's catalogue says of a table."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bridgelog.connectors.sql.classifier.tokens import Dialect


def quoted(name: str, dialect: Dialect) -> str:
    # SQLite would take an unknown name in double quotes for a string.
    mark = '"' if dialect == "postgresql" else "`"
    return mark + name.replace(mark, mark * 2) + mark


class TableName(NamedTuple):
    schema: str
    name: str

    def sql(self, dialect: Dialect) -> str:
        return ".".join(quoted(part, dialect) for part in self if part)


@dataclass(frozen=True, slots=True)
class TableColumn:
    name: str
    # As the server writes it, such as `numeric(10,2)`.
    type: str
    nullable: bool = True
    # Computed from other columns, and never written.
    generated: bool = False
    # "always" for GENERATED ALWAYS AS IDENTITY, "default" for other identity and AUTO_INCREMENT columns.
    identity: str = ""
    # MySQL's ON UPDATE CURRENT_TIMESTAMP.
    auto_updated: bool = False
    # Of a MySQL column that holds text.
    charset: str = ""
    # MySQL's INVISIBLE.
    invisible: bool = False


@dataclass(frozen=True, slots=True)
class ForeignKey:
    child: TableName
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    # CASCADE, SET NULL, SET DEFAULT, RESTRICT or NO ACTION.
    on_delete: str
    on_update: str
    # The account cannot read all the child's rows.
    child_is_hidden: bool = False

    def action(self, verb: str) -> str | None:
        """What a DELETE of the parent, or an UPDATE of `parent_columns`, does to the child's rows, if anything."""
        action = self.on_delete if verb == "DELETE" else self.on_update
        return action if action in ("CASCADE", "SET NULL", "SET DEFAULT") else None

    def join(self, parent: str, child: str, dialect: Dialect) -> str:
        """The condition that joins two aliases. The parent comes first, since SQLite compares by its collation."""
        return " AND ".join(
            f"{parent}.{quoted(theirs, dialect)} = {child}.{quoted(ours, dialect)}"
            for theirs, ours in zip(self.parent_columns, self.columns, strict=True)
        )


@dataclass(frozen=True, slots=True)
class Trigger:
    """An enabled trigger, or a PostgreSQL rule."""

    name: str
    # Of INSERT, UPDATE, DELETE and TRUNCATE.
    events: frozenset[str]
    kind: str = "trigger"


@dataclass(slots=True)
class TableFacts:
    name: TableName
    dialect: Dialect
    columns: list[TableColumn]
    # The columns of each unique index that covers all rows, the primary key first.
    unique: list[tuple[str, ...]] = field(default_factory=list)
    # Its own foreign keys, and those that refer to it.
    references: list[ForeignKey] = field(default_factory=list)
    referenced_by: list[ForeignKey] = field(default_factory=list)
    triggers: list[Trigger] = field(default_factory=list)
    # MySQL's storage engine.
    storage: str = ""
    # A name for SQLite's rowid, if the table has one that is not among its columns.
    rowid: str = ""
    # Those of SELECT, INSERT, UPDATE and DELETE that the account is known to lack.
    denied: frozenset[str] = frozenset()
    # Why no write to it can be undone, as the end of a sentence about it, such as "is a view".
    obstacle: str = ""

    @property
    def sql(self) -> str:
        return self.name.sql(self.dialect)

    @property
    def key(self) -> tuple[str, ...]:
        """The primary key, or else a unique index without NULLs. Empty if it has neither."""
        usable = {
            each.name for each in self.columns if not (each.nullable or each.generated or each.auto_updated)
        }
        return next((names for names in self.unique if usable.issuperset(names)), ())

    @property
    def default_columns(self) -> list[str]:
        """Those that an INSERT gives values for when it lists none."""
        skips_generated = self.dialect == "sqlite"
        return [c.name for c in self.columns if not (c.invisible or (c.generated and skips_generated))]

    def column(self, name: str) -> TableColumn | None:
        """The column that a statement means by this name."""
        fold = str if self.dialect == "postgresql" else str.lower
        return next((each for each in self.columns if fold(each.name) == fold(name)), None)

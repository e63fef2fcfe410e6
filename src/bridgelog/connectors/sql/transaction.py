"""Runs the statements of a call that writes, and tracks which of them were committed."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from bridgelog.connectors.sql.changes.capture import RowCapture
from bridgelog.connectors.sql.classifier.statements import Statement
from bridgelog.connectors.sql.session import DatabaseSession, LinkLost, Query, ServerError
from bridgelog.core.calls import CallFailure

_MOST_LISTED = 500


class Transaction:
    def __init__(
        self,
        session: DatabaseSession,
        statements: Sequence[Statement],
        report: Callable[..., None],
        capture: RowCapture,
        before_commit: Callable[[], None] = lambda: None,
    ) -> None:
        """`before_commit` is called before each COMMIT of an open transaction. A `CallFailure` from it rolls back."""
        self._capture = capture
        self._before_commit = before_commit
        self._session = session
        self._statements = statements
        self._report = report
        self._open = self._explicit = False
        self._pending: list[int] = []
        self._committed: list[int] = []
        self._in_doubt = self._half_done = False

    async def run(self, queries: Sequence[Query], check_stopped: Callable[[], None]) -> None:
        """Runs the queries. `check_stopped` is called before each and the last COMMIT, and may raise."""
        try:
            await self._capture.prepare()
            for number, (statement, query) in enumerate(zip(self._statements, queries, strict=True), 1):
                check_stopped()
                await self._step(number, statement, query, check_stopped)
            if self._open:
                check_stopped()
                await self._commit(Query("COMMIT"))
        except (ServerError, CallFailure):
            with suppress(ServerError, LinkLost):
                await self._roll_back()
            raise

    async def _step(
        self, number: int, statement: Statement, query: Query, check_stopped: Callable[[], None]
    ) -> None:
        if statement.control == "rollback":
            await self._roll_back()
            self._explicit, query.done = False, True
        elif statement.control == "commit":
            self._pending.append(number)
            await self._commit(query)
            self._explicit = False
        elif statement.control == "begin":
            await self._commit(Query("COMMIT"))
            await self._session.begin(query)
            self._open = self._explicit = True
            self._pending.append(number)
        elif self._stands_alone(statement):
            # The server would commit these unasked. Doing it first leaves no doubt if the statement fails.
            await self._commit(Query("COMMIT"))
            check_stopped()
            self._open = True
            self._pending.append(number)
            await self._commit(query, self._session.execute_alone)
        else:
            if not self._open:
                await self._session.begin(Query(self._session.BEGIN))
                self._open = True
            self._pending.append(number)
            if self._may_commit_within(statement):
                self._report(committed="unknown")
            await self._capture.execute(number - 1, query)

    def _stands_alone(self, statement: Statement) -> bool:
        return (
            statement.commits_implicitly
            or (statement.autocommit_only and not self._explicit)
            or (statement.dialect == "postgresql" and self._may_commit_within(statement))
        )

    def _may_commit_within(self, statement: Statement) -> bool:
        if statement.dialect == "postgresql":
            # There a procedure can commit only outside a transaction, so it may when it is the whole call.
            return len(self._statements) == 1 and bool(
                re.match(r"(?is)call\b|do\b.*\bcommit\b", statement.text)
            )
        return bool(re.match(r"(?i)(call|execute)\b", statement.text))

    async def _commit(self, query: Query, send: Callable[[Query], Awaitable[None]] | None = None) -> None:
        if not self._open:
            self._committed += self._pending
            self._pending, query.done = [], True
            self._publish()
            return
        if not send:
            self._before_commit()
            await self._capture.save()
        # It stays so if the link is lost, or the call is given up, before the answer.
        self._report(committed="unknown")
        try:
            await (send or self._session.commit)(query)
        except ServerError:
            self._publish()
            raise
        self._committed += self._pending
        self._open, self._pending = False, []
        self._publish()

    async def _roll_back(self) -> None:
        if self._open:
            self._in_doubt |= any(self._may_commit_within(self._statements[n - 1]) for n in self._pending)
            self._half_done = not self._explicit and any(
                _commits_in_stages(self._statements[n - 1]) for n in self._pending
            )
            self._in_doubt |= self._half_done
            self._in_doubt |= not await self._session.roll_back()
        self._open, self._pending = False, []
        self._publish()

    @property
    def committed(self) -> set[int]:
        """The positions, from 0, of the statements that are known to be committed."""
        return {number - 1 for number in self._committed}

    @property
    def may_have_committed(self) -> bool:
        return self._in_doubt or bool(self._committed)

    @property
    def summary(self) -> str:
        """A sentence that says what stays committed."""
        if self._half_done:
            earlier = "What came before it stays committed. " if self._committed else ""
            left = "an invalid index or a pending detach may be left"
            return f"{earlier}CONCURRENTLY commits in stages, so {left}: check."
        if self._in_doubt:
            return "Some of it may be committed, by a procedure or in a table without transactions: check."
        if len(self._committed) == len(self._statements):
            return "All of it was committed first, so do not send it again."
        return "`committed` lists the statements that stay." if self._committed else "Nothing was committed."

    def _publish(self) -> None:
        if self._in_doubt:
            self._report(committed="unknown")
        elif len(self._committed) in (0, len(self._statements)):
            self._report(committed=bool(self._committed))
        elif len(self._committed) > _MOST_LISTED:
            self._report(committed=f"{len(self._committed)} statements, the last being {self._committed[-1]}")
        else:
            self._report(committed=self._committed)


def _commits_in_stages(statement: Statement) -> bool:
    return statement.autocommit_only and bool(re.search(r"(?i)\bconcurrently\b", statement.text))

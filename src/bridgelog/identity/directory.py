"""Opens `bridgelog.db`, which holds people, their agents and their sign-ins."""

from collections.abc import Callable, Sequence

from bridgelog.core.manifest import Manifest
from bridgelog.host.home import Home
from bridgelog.identity.agents import Agent, Agents
from bridgelog.identity.browsers import Browsers
from bridgelog.identity.oauth_sessions import OAuthSessions
from bridgelog.identity.os_users import OsUsers
from bridgelog.identity.people import People
from bridgelog.identity.reserved_names import release_cli_identities
from bridgelog.store.database import check_pages, open_database
from bridgelog.store.retried_writes import Saver
from bridgelog.store.schema import MIGRATIONS


class Directory:
    """The stores in `bridgelog.db`. The daemon and each command open their own instance."""

    def __init__(
        self, home: Home, clis: Sequence[Manifest], saving_changed: Callable[[], None] | None = None
    ) -> None:
        """With `saving_changed`, a revocation that cannot be written holds in memory until it can. See `Saver`."""
        self.database = open_database(home.create().database, MIGRATIONS)
        # It is small, and a revocation must not be missed for a bad page.
        check_pages(self.database, home.database)
        # A power cut must not undo a revocation or a pause. The file is written too seldom for that to cost.
        self.database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        self.saver = Saver(self.database, saving_changed)
        self.people = People(self.database, self.saver)
        self.os_users = OsUsers(self.database, self.people)
        self.agents = Agents(self.database, self.saver, self.people, clis)
        self.browsers = Browsers(self.database, self.saver, self.people)
        self.oauth_sessions = OAuthSessions(self.database, self.agents)
        release_cli_identities(self.database, self.people, self.agents)

    @property
    def version(self) -> object:
        """Changes with each write, by this process or another."""
        (others,) = self.database.execute("PRAGMA data_version").fetchone()
        return others, self.database.total_changes, self.saver.changes

    def agent_for_token(self, token: str) -> Agent | None:
        """Returns the agent that a token belongs to, even if it is revoked."""
        session = self.oauth_sessions.with_access_token(token)
        return session.agent if session else self.agents.with_token(token)

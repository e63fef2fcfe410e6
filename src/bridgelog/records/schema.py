"""The tables of `audit.db` and `history.db`."""

AUDIT_MIGRATIONS = (
    """
    CREATE TABLE calls (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        at REAL NOT NULL,
        started_at REAL NOT NULL,
        agent_id TEXT NOT NULL,
        agent TEXT NOT NULL,
        session TEXT NOT NULL,
        human TEXT NOT NULL,
        profile TEXT,
        tool TEXT NOT NULL,
        result TEXT NOT NULL,
        status TEXT NOT NULL,
        writes INTEGER,
        connection TEXT,
        refs TEXT NOT NULL,
        fields TEXT NOT NULL,
        duration_ms INTEGER,
        reason TEXT,
        rule TEXT,
        approved_by TEXT,
        previous TEXT NOT NULL,
        hash TEXT NOT NULL
    );
    CREATE INDEX calls_by_agent ON calls (agent_id, seq);
    CREATE INDEX calls_by_tool ON calls (agent_id, tool, seq);
    CREATE INDEX calls_by_connection ON calls (agent_id, connection, seq);
    CREATE INDEX calls_by_result ON calls (agent_id, result, seq);
    CREATE INDEX calls_by_writes ON calls (agent_id, coalesce(writes, 1), seq);
    CREATE INDEX calls_not_ok ON calls (seq) WHERE result != 'ok';
    CREATE TABLE chain_ends (one INTEGER PRIMARY KEY CHECK (one = 1), ends TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE TABLE in_flight (id TEXT PRIMARY KEY, row TEXT NOT NULL, line TEXT) WITHOUT ROWID;
    CREATE TABLE tallies (
        agent_id TEXT, minute INTEGER, result TEXT, calls INTEGER NOT NULL, writes INTEGER NOT NULL,
        PRIMARY KEY (agent_id, minute, result)
    ) WITHOUT ROWID;
    CREATE TABLE activity (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        text TEXT NOT NULL,
        human TEXT NOT NULL,
        person_id INTEGER NOT NULL,
        agent TEXT,
        project TEXT,
        connection TEXT,
        call_id TEXT
    );
    CREATE INDEX activity_by_project ON activity (project, seq);
    CREATE INDEX activity_by_connection ON activity (connection, seq);
    CREATE TABLE settings_seen (one INTEGER PRIMARY KEY CHECK (one = 1), settings TEXT NOT NULL)
    """,
)

HISTORY_MIGRATIONS = (
    """
    CREATE TABLE commands (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        at REAL NOT NULL,
        agent TEXT NOT NULL,
        human TEXT NOT NULL,
        connection TEXT NOT NULL,
        tool TEXT NOT NULL,
        command TEXT NOT NULL,
        cwd TEXT,
        sudo INTEGER NOT NULL,
        input_head TEXT,
        status TEXT NOT NULL,
        reason TEXT,
        exit_code INTEGER,
        duration_ms INTEGER,
        output_head TEXT NOT NULL
    );
    CREATE INDEX commands_by_connection ON commands (connection, seq);
    CREATE INDEX commands_by_time ON commands (at);
    CREATE TABLE results (id TEXT PRIMARY KEY, at REAL NOT NULL, sealed BLOB NOT NULL)
    """,
    "ALTER TABLE commands ADD COLUMN rule TEXT; ALTER TABLE commands ADD COLUMN approved_by TEXT",
)

"""The parameters of a database URL: those that Bridgelog keeps, and other drivers' names for them.

Names and choices are compared by `bare`, since drivers spell one as `ssl-mode`, `ssl_mode` and `sslMode`.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bridgelog.core.errors import UsageError

URL_PARTS = ("user", "password", "host", "port", "dbname")
# libpq's names, weakest first. They stand for MySQL's too.
TLS_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_MODE_NAMES = {
    **{mode.replace("-", ""): mode for mode in TLS_MODES},
    **dict.fromkeys(("disabled", "none"), "disable"),
    "preferred": "prefer",
    **dict.fromkeys(("required", "noverify", "skipverify", "trust"), "require"),
    "verifyidentity": "verify-full",
}
_BOOLEANS = {"1": "true", "yes": "true", "on": "true", "0": "false", "no": "false", "off": "false"}
# Each maps the values of a parameter to the mode that it asks for. None asks for nothing.
_TlsSwitches = Mapping[str, Mapping[str, str | None]]
_SHARED_SWITCHES: _TlsSwitches = {
    "sslmode": _MODE_NAMES,
    "sslaccept": {"strict": "verify-full", "acceptinvalidcerts": None},
    "usessl": {"true": "require", "false": "disable"},
    "requiressl": {"true": "require", "false": "prefer"},
}
_NODE_TLS = {'{"rejectunauthorized":true}': "verify-full", '{"rejectunauthorized":false}': "require"}
_MYSQL_TLS = {
    **_MODE_NAMES,
    **_NODE_TLS,
    "true": "verify-full",
    "false": "disable",
    "amazonrds": "verify-full",
}
_VERIFIES_AUTHORITY = {"true": "verify-ca", "false": None}
_VERIFIES_HOST = {"true": "verify-full", "false": None}
_TLS_VERSIONS = ("enabledtlsprotocols", "tlsversions", "tlsversion", "enabledsslprotocolsuites")
_PRISMA = ("schema", "sslaccept", "connectionlimit", "pooltimeout", "pgbouncer")
# They tune a driver's pool, caches, timeouts or type conversions. Bridgelog has its own.
_SHARED_DROPPED = """
    *pool* *timeout *timeoutms *cache* *prepare* *prepstmt* *timezone* *batch* *fetchsize *keepalive* log* conn*
    max* min* encoding charset characterencoding useunicode reconnect autoreconnect* reapingfrequency readonly
    tcpnodelay debug pgbouncer atomicrequests autocommit advisorylocks program* application* appname"""


@dataclass(frozen=True, slots=True)
class Scheme:
    name: str
    port: int
    # What a saved URL may have after `?`, with the values that each takes. None given means any.
    parameters: Mapping[str, tuple[str, ...]]
    files: tuple[str, ...]
    # The parameters for the TLS mode, the trusted authority and the client's key.
    mode: str
    authority: str
    key: str
    # Its own names for `TLS_MODES`.
    modes: tuple[str, ...]
    switches: _TlsSwitches
    aliases: Mapping[str, str]
    dropped: str

    def own_name(self, name: str) -> str | None:
        own = (each for each in (*self.parameters, *self.files, *URL_PARTS) if bare(each) == bare(name))
        return next(own, None) or self.aliases.get(bare(name))

    def drops(self, name: str) -> bool:
        # A parameter about TLS is never dropped by a wildcard.
        patterns = self.dropped.split()
        if re.search("ssl|tls|cert|secur|encrypt", bare(name)):
            return bare(name) in patterns
        return any(fnmatchcase(bare(name), pattern) for pattern in patterns)

    def knows(self, name: str) -> bool:
        return bool(self.own_name(name)) or bare(name) in self.switches or self.drops(name)


POSTGRESQL = Scheme(
    "postgresql",
    5432,
    {
        "sslmode": TLS_MODES,
        "sslnegotiation": ("postgres", "direct"),
        "channel_binding": ("disable", "prefer", "require"),
        "gssencmode": ("disable", "prefer", "require"),
        "target_session_attrs": (),
        "application_name": (),
        "connect_timeout": (),
        "options": (),
        # Not one of libpq's: the session applies it.
        "search_path": (),
        "client_encoding": ("UTF8",),
        "sslsni": ("0", "1"),
        "ssl_min_protocol_version": (),
        "ssl_max_protocol_version": (),
        "require_auth": (),
        "krbsrvname": (),
        "keepalives": (),
        "keepalives_idle": (),
        "keepalives_interval": (),
        "keepalives_count": (),
        "tcp_user_timeout": (),
    },
    ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir"),
    mode="sslmode",
    authority="sslrootcert",
    key="sslkey",
    modes=TLS_MODES,
    switches={
        **_SHARED_SWITCHES,
        "ssl": {**_MODE_NAMES, **_NODE_TLS, "true": "require", "false": "disable"},
        "sslfactory": {
            "org.postgresql.ssl.nonvalidatingfactory": None,
            "org.postgresql.ssl.libpqfactory": None,
            "org.postgresql.ssl.defaultjavasslfactory": "verify-full",
        },
    },
    aliases={
        "username": "user",
        "database": "dbname",
        "socket": "host",
        "sslca": "sslrootcert",
        "targetservertype": "target_session_attrs",
        "kerberosservername": "krbsrvname",
        **dict.fromkeys(("schema", "currentschema", "schemasearchpath"), "search_path"),
    },
    dropped=f"""{_SHARED_DROPPED} clientencoding supa workaround uselibpqcompat stringtype binary* autosave
        prefersimpleprotocol preferquerymode defaultqueryexecmode assumeminserverversion loadbalancehosts
        hostrecheckseconds fallbackapplicationname datestyle extrafloatdigits sslcompression serversidebinding
        disableserversidecursors xmigrations* xmultistatement* readonlymode""",
)
MYSQL = Scheme(
    "mysql",
    3306,
    {
        "ssl-mode": ("disabled", "preferred", "required", "verify_ca", "verify_identity"),
        "charset": ("utf8mb4", "utf8"),
    },
    ("ssl-ca", "ssl-cert", "ssl-key", "socket"),
    mode="ssl-mode",
    authority="ssl-ca",
    key="ssl-key",
    modes=("disabled", "preferred", "preferred", "required", "verify_ca", "verify_identity"),
    switches={
        **_SHARED_SWITCHES,
        "ssl": _MYSQL_TLS,
        "tls": _MYSQL_TLS,
        "sslaccept": {"strict": "verify-full", "acceptinvalidcerts": "require"},
        "requiressl": {"true": "require", "false": None},
        "ssldisabled": {"true": "disable", "false": None},
        "trustservercertificate": {"true": None, "false": "verify-full"},
        "verifyservercertificate": _VERIFIES_AUTHORITY,
        "sslverifycert": _VERIFIES_AUTHORITY,
        "sslverifyidentity": _VERIFIES_HOST,
        "sslcheckhostname": _VERIFIES_HOST,
        "sslverifyservercert": _VERIFIES_HOST,
        "sslverify": _VERIFIES_HOST,
    },
    aliases={
        "username": "user",
        "database": "dbname",
        "db": "dbname",
        "passwd": "password",
        **dict.fromkeys(("unixsocket", "socketpath", "localsocket"), "socket"),
        **dict.fromkeys(("serversslcert", "sslrootcert"), "ssl-ca"),
    },
    dropped=f"""{_SHARED_DROPPED} allowpublickeyretrieval allownativepasswords allowcleartextpasswords
        allowmultiqueries multistatements multiplestatements allowloadlocalinfile localinfile parsetime loc
        *collation* interpolateparams zerodatetimebehavior uselegacydatetimecode createdatabaseifnotexist
        charactersetresults tinyint1isbit nullcatalogmeanscurrent nullnamepatternmatchesall uselocal*
        usecursorfetch useaffectedrows usecompression compress elidesetautocommits maintaintimestats
        failoverreadonly clientfoundrows columnswithalias checkconnliveness rejectreadonly sessionvariables
        initcommand sqlmode strict binaryprefix authplugin supportbignumbers bignumberstrings datestrings
        decimalnumbers namedplaceholders waitforconnections queuelimit permitmysqlscheme prefersocket
        disablesslhostnameverification xmigrations* allowallfiles allowoldpasswords allowlocalinfile
        allowurlinlocalinfile usebulkstmts useinformationschema useoldaliasmetadatabehavior yearisdatetype
        transformedbitisboolean preserveinstants timetruncate transactionisolation txisolation profilesql""",
)
_SERVER_TYPES = {
    "master": "primary",
    "preferprimary": "any",
    **dict.fromkeys(("slave", "secondary"), "standby"),
    **dict.fromkeys(("preferslave", "prefersecondary"), "prefer-standby"),
}


def bare(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def translate(
    pairs: Sequence[tuple[str, str]], scheme: Scheme, prefix: str
) -> tuple[dict[str, str], list[str]]:
    """Returns the parameters under Bridgelog's names, and the names of those that were dropped.

    `prefix` is what the URL has before `://`.
    """
    given: dict[str, str] = {}
    dropped, modes = [], []
    values = {bare(key): bare(value) for key, value in pairs}
    for key, value in pairs:
        name = scheme.own_name(key)
        if bare(key) in scheme.switches:
            modes.append(_mode(key, value, scheme))
        elif key == "sslcert" and _names_authority(values, scheme):
            given[scheme.authority] = _file(value)
            accepts_any = values.get("sslaccept") == "acceptinvalidcerts"
            modes.append("verify-full" if scheme is MYSQL and not accepts_any else "require")
        elif name in ("charset", "client_encoding") and not _choice(value, scheme.parameters[name]):
            dropped.append(name)
        elif bare(key) in _TLS_VERSIONS and "tlsv1.2" in bare(value):
            # Bridgelog accepts nothing older.
            dropped.append(key)
        elif name:
            given[name] = _value(key, value, name, scheme)
        elif scheme.drops(key) and _is_name(key):
            dropped.append(key)
        else:
            raise _unknown(key, scheme, follows_password=list(given)[-1:] == ["password"])
    modes.append(_jdbc_mode(values, prefix.lower(), scheme))
    # Of several that disagree the strongest counts, so that TLS is never weaker than any of them asked.
    if strengths := [TLS_MODES.index(mode) for mode in modes if mode]:
        given = {scheme.mode: scheme.modes[max(strengths)], **given}
    return given, dropped


def _mode(key: str, value: str, scheme: Scheme) -> str | None:
    choices = scheme.switches[bare(key)]
    # JDBC takes a switch with no value for true.
    chosen = _BOOLEANS.get(bare(value), bare(value) or "true")
    if chosen not in choices:
        modes = ", ".join(scheme.parameters[scheme.mode])
        raise UsageError(
            f"The target's {key} has a value that Bridgelog does not know. Write {scheme.mode}= with one of: {modes}."
        )
    return choices[chosen]


def _names_authority(values: Mapping[str, str], scheme: Scheme) -> bool:
    """Whether `sslcert` names the server's CA, as in Prisma. In other drivers it is the client's certificate."""
    is_prisma = scheme is MYSQL or not values.keys().isdisjoint(_PRISMA)
    return is_prisma and values.keys().isdisjoint((bare(scheme.key), bare(scheme.authority)))


def _jdbc_mode(values: Mapping[str, str], prefix: str, scheme: Scheme) -> str | None:
    """The TLS mode that a JDBC URL implies. With TLS on, PostgreSQL's and MariaDB's verify, but not MySQL's."""
    on = {name for name, value in values.items() if _BOOLEANS.get(value, value) in ("true", "")}
    if not prefix.startswith("jdbc:") or "sslmode" in values or on.isdisjoint(("ssl", "usessl")):
        return None
    if scheme is POSTGRESQL:
        return None if "nonvalidating" in values.get("sslfactory", "") else "verify-full"
    # Only MariaDB's driver has `serverSslCert`, and its older versions also take jdbc:mysql.
    if (prefix != "jdbc:mariadb" and "serversslcert" not in values) or "trustservercertificate" in on:
        return None
    return "verify-ca" if "disablesslhostnameverification" in on else "verify-full"


def _value(key: str, value: str, name: str, scheme: Scheme) -> str:
    if choices := scheme.parameters.get(name):
        if not (choice := _choice(value, choices)):
            raise UsageError(f"The target's {name} must be one of: {', '.join(choices)}.")
        return choice
    if name in scheme.files:
        return _file(value)
    if key == "schema" and not re.fullmatch(r"[a-z_][a-z0-9_]*|", value):
        # Prisma names one schema exactly, and a search path folds case.
        return '"' + value.replace('"', '""') + '"'
    return _SERVER_TYPES.get(bare(value), value) if bare(key) == "targetservertype" else value


def _choice(value: str, choices: Sequence[str]) -> str | None:
    return next((choice for choice in choices if bare(choice) == bare(value)), None)


def _file(value: str) -> str:
    # The daemon has another working folder.
    return value if value in ("", "system") else os.path.abspath(os.path.expanduser(value))


def _is_name(key: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][\w.\[\]-]{0,63}", key))


def _unknown(key: str, scheme: Scheme, *, follows_password: bool) -> UsageError:
    takes = f"It takes: {', '.join([*scheme.parameters, *scheme.files])}."
    if follows_password and not re.search("(?i)ssl|tls|cert|keystore", key):
        # It may be the rest of a password that holds `&`.
        return UsageError(
            f"Bridgelog does not know the target's parameter after `password`. Write a password's & as %26. {takes}"
        )
    which = f"the target's parameter `{key}`" if _is_name(key) else "one of the target's parameters"
    return UsageError(f"Bridgelog does not know {which}. {takes}")

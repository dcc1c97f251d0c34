"""The connection to Postgres, its schema and its clock."""

from datetime import timedelta

from pombo.doctor import clocks
from pombo.doctor.report import Check, Report
from pombo.migrate import check_server
from pombo.postgres import functions
from pombo.postgres.pool import Connection, direct_server, open_database, server_of
from pombo.settings import Settings

_LOSES_COMMITS = ("fsync", "synchronous_commit")  # when it is off
_OWNERSHIP = """
    SELECT quote_ident(current_user), quote_ident(current_database()), nspowner::regrole::text,
           coalesce(pg_has_role(nspowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE'))
    FROM (SELECT) one LEFT JOIN pg_namespace ON nspname = 'pombo'"""


async def _examine_server(check: Check, connection: Connection) -> None:
    await check_server(connection)
    if await connection.fetchval("SHOW transaction_read_only") == "on":
        check.add(
            "error",
            "it takes no writes: name the primary in POMBO_DATABASE_URL, or unset default_transaction_read_only",
        )
    for name in _LOSES_COMMITS:
        if await connection.fetchval("SELECT current_setting($1)", name) == "off":
            check.add(
                "warning", f"{name} is off, so a crash of its host can lose stored events; set it to on"
            )
    check.ok(f"Postgres {connection.get_server_version().major} answers, and takes writes")


async def _examine_schema(check: Check, connection: Connection, settings: Settings) -> None:
    [(user, database, owner, is_allowed)] = await connection.fetch(_OWNERSHIP)
    if not is_allowed and owner:
        check.add(
            "error",
            f"the schema pombo belongs to {owner}: connect as that user, or run GRANT {owner} TO {user}",
        )
        return
    if not is_allowed:
        check.add(
            "error",
            f"the user may not create the schema pombo: run GRANT CREATE ON DATABASE {database} TO {user}",
        )
    await functions.check(connection)
    async with open_database(settings):  # which also sees that a pooler leads to this database
        pass
    if (version := (await functions.installed(connection)).version) > functions.VERSION:
        check.add(
            "warning", f"a newer Pombo has migrated it to version {version}; this one still works: upgrade it"
        )
    window = await connection.fetchval("SELECT idempotency_window FROM pombo.policy")
    if window != timedelta(hours=settings.idempotency_hours):
        check.add(
            "warning",
            f"POMBO_IDEMPOTENCY_HOURS is {settings.idempotency_hours:g} here, and {window / timedelta(hours=1):g} in the "
            "database; give every role the same value, and run `pombo migrate`",
        )
    check.ok(f"version {version}, as this Pombo needs")


async def examine(report: Report, settings: Settings) -> None:
    connection = None
    async with report.check("postgres") as check:
        url = settings.require_database_url()
        connection = await direct_server(settings).connect_once()
        if settings.database_direct_url:
            (await server_of(url, needs_sessions=False).connect_once()).terminate()
        await _examine_server(check, connection)
    if connection is None:
        report.skip("schema", "postgres_clock", reason="it needs Postgres")
        return
    try:
        async with report.check("schema") as check:
            await _examine_schema(check, connection, settings)
        async with report.check("postgres_clock") as check:
            now = "SELECT extract(epoch FROM clock_timestamp())::float8"
            await clocks.compare(check, "Postgres", lambda: connection.fetchval(now))
    finally:
        connection.terminate()

"""A deployment's schema, as Postgres describes it."""

import contextlib
import re

import asyncpg

from pombo_cli.embedded import programs
from tests.support.stack import run

# Stands for the role of a user's own service. Roles belong to the whole server, and every server has this one.
SERVICE_ROLE = "pg_signal_backend"


@contextlib.asynccontextmanager
async def connected(deployment):
    """Unlike `deployment.db()`, it takes a schema of any version."""
    connection = await asyncpg.connect(deployment.database_url)
    try:
        yield connection
    finally:
        await connection.close()


async def query(deployment, sql, *arguments):
    """The first column."""
    async with connected(deployment) as connection:
        return [row[0] for row in await connection.fetch(sql, *arguments)]


async def tables(deployment):
    """Pombo's own, without their partitions."""
    return await query(
        deployment,
        """SELECT relname FROM pg_class
           WHERE relnamespace = 'pombo'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
             AND relname NOT LIKE '%yoyo%' ORDER BY relname""",
    )


async def dump(deployment, *options):
    """SQL that any client can run: the lines for psql alone are left out."""
    [major] = await query(deployment, "SELECT current_setting('server_version_num')::integer / 10000")
    program = await programs.postgres(major) / "pg_dump"
    done = await run(program, "--schema=pombo", "--no-owner", *options, deployment.database_url)
    assert done.returncode == 0, done.stderr
    text = re.sub(r"^\\(un)?restrict .*\n|^--\n(--.+\n)+--\n", "", done.stdout, flags=re.M)
    return re.sub(r"(?<=;)\n{3,}|\A\n+", "\n\n", text).strip() + "\n"


async def definitions(deployment):
    """Tables, constraints, indexes, triggers, types, functions with their settings, and grants; no day's partition."""
    return (await dump(deployment, "--schema-only", "--exclude-table=pombo.*_[0-9]{8}")).splitlines()


@contextlib.asynccontextmanager
async def long_reader(deployment):
    """An open transaction that has read every table, as a backup or a report is. Gives its process id."""
    names = await tables(deployment)
    async with connected(deployment) as connection, connection.transaction(isolation="repeatable_read"):
        for name in names:
            await connection.execute(f"SELECT count(*) FROM pombo.{name}")
        yield connection.get_server_pid()


async def function_rows(deployment):
    """Each function, with the transaction that last wrote it."""
    return await query(
        deployment,
        "SELECT oid::regprocedure || ' ' || xmin FROM pg_proc WHERE pronamespace = 'pombo'::regnamespace ORDER BY 1",
    )


async def view_columns(deployment):
    """Each view, with the names of its columns. The views are the row types that functions return."""
    return await query(
        deployment,
        """SELECT relname || ': ' || string_agg(attname, ' ' ORDER BY attnum) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
           WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'v' GROUP BY relname""",
    )

"""Brings tables and topics up to date."""

import asyncio
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import yoyo

from pombo.errors import SetupError
from pombo.kafka import topics
from pombo.postgres.pool import connect_once
from pombo.settings import Settings


def _apply(url: str) -> None:
    query = f"{'&' if urlsplit(url).query else '?'}schema=pombo"
    with yoyo.get_backend("postgresql+psycopg://" + url.partition("://")[2] + query) as backend:
        backend.apply_migrations(
            backend.to_apply(yoyo.read_migrations(str(Path(__file__).parent / "migrations")))
        )


async def _migrate_tables(settings: Settings) -> None:
    url = settings.require_database_url()
    connection = await connect_once(url)
    try:
        if await connection.fetchval("SHOW server_encoding") != "UTF8":
            raise SetupError("the database at POMBO_DATABASE_URL must have the encoding UTF8")
        if connection.get_server_version().major < 15:
            raise SetupError("Pombo needs Postgres 15 or later")
        # In place of yoyo's lock, which is a row and would outlive a killed process.
        await connection.execute("SET lock_timeout = 0; SET statement_timeout = 0")
        await connection.execute("SELECT pg_advisory_lock(hashtext('pombo.migrate'))")
        if await connection.fetchval("SELECT to_regnamespace('pombo')") is None:
            await connection.execute("CREATE SCHEMA pombo")
        await asyncio.to_thread(_apply, url)
        window = timedelta(hours=settings.idempotency_hours)
        await connection.execute("UPDATE pombo.policy SET idempotency_window = $1", window)
    except asyncpg.PostgresError as error:
        raise SetupError(f"Postgres refused the migration: {error}") from error
    finally:
        await connection.close()


async def migrate(settings: Settings) -> None:
    """Safe to repeat, and to run twice at once. Raises `SetupError`."""
    settings.require_kafka()
    await _migrate_tables(settings)
    await topics.create(settings)
    await topics.check(settings)

"""What the operator commands share: they use the database, not the API."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import click
import msgspec

from pombo import settings
from pombo.postgres.pool import Database, open_database
from pombo_cli import output

T = TypeVar("T")


class _Text(click.ParamType):
    name = "text"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            value.encode()
        except UnicodeEncodeError:
            self.fail("it is not UTF-8", param, ctx)
        return value


TEXT = _Text()


def with_database(action: Callable[[Database], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with open_database(settings.load()) as db:
            return await action(db)

    return asyncio.run(connected())


def show(record: msgspec.Struct, columns: Sequence[str], as_json: bool) -> None:
    if as_json:
        output.print_json(msgspec.to_builtins(record))
    else:
        output.print_table([msgspec.to_builtins(record)], columns)


def show_all(name: str, records: Sequence[msgspec.Struct], columns: Sequence[str], as_json: bool) -> None:
    """As JSON, the list stands under `name`, as it does in the API."""
    if as_json:
        output.print_json({name: msgspec.to_builtins(records)})
    else:
        output.print_table(msgspec.to_builtins(records), columns)

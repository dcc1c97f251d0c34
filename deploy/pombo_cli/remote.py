"""What the client commands share: they use the API, and load the client only once they run."""

import contextlib
import itertools
import re
import signal
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import click

import pombo
from pombo.errors import PomboError
from pombo_cli.output import time_text, visible

if TYPE_CHECKING:
    from pombo.client import Attempt, Event, Subscription

T = TypeVar("T")

OUTCOME_COLUMNS = ("result", "duration_ms", "response")
_SHOWN_RESPONSE_CHARACTERS = 80
_SPAN = re.compile(r"([0-9]{1,5})([smhd])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class TryLaterError(click.ClickException):
    exit_code = 3


class _Time(click.ParamType):
    """RFC 3339, or a span such as `15m`, counted from now in the given direction."""

    name = "time"

    def __init__(self, direction: int) -> None:
        self._direction = direction

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        if span := _SPAN.fullmatch(value):
            return datetime.now(UTC) + self._direction * timedelta(0, int(span[1]) * _UNIT_SECONDS[span[2]])
        with contextlib.suppress(ValueError):
            if (moment := datetime.fromisoformat(value.upper())).tzinfo:
                return moment
        raise click.BadParameter(
            "give a time with a zone, such as 2026-12-25T16:53:46Z, or a span such as 15m"
        )


PAST, FUTURE = _Time(-1), _Time(1)

types_option = click.option(
    "--type",
    "types",
    multiple=True,
    metavar="PATTERN",
    help="Such as 'order.*'. Repeat for each. [default: *]",
)
since_option = click.option("--since", type=PAST, help="From this time on: RFC 3339, or an age such as 2h.")
until_option = click.option("--until", type=PAST, help="Before this time.")
customer_option = click.option("--customer", help="Only this customer's.")
max_option = click.option(
    "--max", "limit", type=click.IntRange(0, 10**15), default=50, help="0 lists all. [default: 50]"
)


@contextlib.contextmanager
def connect(retries: int = 2, **options: Any) -> Iterator["pombo.Client"]:
    """A failure that may pass ends the command with exit code 3."""
    try:
        client = pombo.Client(retries=retries, **options)
    except ValueError as error:
        raise click.UsageError(
            f"{error}. Set POMBO_URL, POMBO_WORKSPACE and POMBO_API_KEY, "
            "or give the --data-dir of a running `pombo up`."
        ) from None
    try:
        with client:
            yield client
    except PomboError as error:
        if error.status == 429 or error.status >= 500:
            raise TryLaterError(str(error)) from None
        raise


@contextlib.contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal all unwind the block, and count as success."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield


@contextlib.contextmanager
def first(items: Iterator[T], limit: int) -> Iterator[list[T]]:
    """Gives as many as `max_option` allows, and says after the block if there are more."""
    taken, has_more = list(itertools.islice(items, limit or None)), next(items, None) is not None
    yield taken
    if has_more:
        click.echo("There are more: --max 0 lists all.", err=True)


def warn(text: str) -> None:
    """To standard error, also with `--json`, where a person sees it beside a pipe."""
    click.echo(f"Warning: {visible(text)}", err=True)


def print_warnings(subscription: "Subscription") -> None:
    for warning in subscription.warnings:
        warn(f"{subscription.subscription_id}: {warning.code}: {warning.message}")


def attempt_row(attempt: "Attempt") -> dict[str, object]:
    response = " ".join((attempt.response or "").split())
    if len(response) > _SHOWN_RESPONSE_CHARACTERS:
        response = response[: _SHOWN_RESPONSE_CHARACTERS - 3] + "..."
    return {
        "at": attempt.at,
        "event_id": attempt.event_id,
        "result": attempt.error or attempt.status or "acked",
        "duration_ms": attempt.duration_ms,
        "response": response or None,
    }


def print_event(event: "Event", as_json: bool) -> None:
    if as_json:
        click.echo(event.json)
    else:
        click.echo(
            f"{time_text(event.time)}  {event.event_id}  {event.type}  {visible(event.data_json.decode())}"
        )

"""Checking events against their workspace's rules: on the event loop where that is sure to be quick, else in the sandbox."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache
from jsonschema_rs import Validator
from prometheus_client import Counter

from pombo.catalog.rules import Rule, Rules
from pombo.catalog.sandbox import runner
from pombo.catalog.schemas import validator
from pombo.errors import UnavailableError
from pombo.model.events import Event

VIOLATIONS = Counter(
    "pombo_type_violations",
    "Events that broke their workspace's types, by what became of them.",
    ["workspace", "outcome"],
)

NOT_CHECKED = "not_checked"

_SLICE_SECONDS = 0.001
# A workspace whose events each take this long rests after a slice, and so has a fifth of the loop at most.
_COSTLY_SECONDS = 0.0002
_REST_FACTOR = 4
_MAX_VALIDATOR_BYTES = 128 * 1024 * 1024
_TOO_COSTLY = (
    f"data: checking it takes more than {runner.EVENT_SECONDS} s, or too much memory; simplify the schema"
)


class Finding(NamedTuple):
    code: str
    message: str
    rejects: bool  # where events can be rejected. With `not_checked`: the event must not pass unchecked


class _Built(NamedTuple):
    validator: Validator
    size_bytes: int  # a guess, on the high side


_built: LRUCache[bytes, _Built] = LRUCache(_MAX_VALIDATOR_BYTES, lambda each: each.size_bytes)


def _validator(rule: Rule) -> Validator:
    if (built := _built.get(rule.digest)) is None:
        size = 30 * len(rule.schema) + 300_000 * min(rule.schema.count(b'"pattern'), 20)
        built = _built[rule.digest] = _Built(validator.build(validator.decode(rule.schema)), size)
    return built.validator


def _violation(type: str, rule: Rule, cause: str) -> Finding:
    return Finding("schema_violation", f"{cause} (version {rule.version} of {type})", rule.enforces)


def _unknown(type: str) -> Finding:
    message = (
        f"{type} is not declared, and this workspace rejects unknown types: check its spelling, or declare it"
    )
    return Finding("unknown_type", message, True)


class _Check:
    def __init__(self, rules: Rules, events: Sequence[Event]) -> None:
        self._rules = rules
        self._events = events
        self._next = 0
        self._hard: dict[int, Rule] = {}  # for the sandbox
        self.findings: dict[int, Finding] = {}

    async def on_loop(self, deadline: float) -> None:
        rules = self._rules
        async with rules.judging:
            while self._next < len(self._events) and (now := time.monotonic()) < deadline:
                first, began = self._next, time.thread_time()
                self._judge_until(now + _SLICE_SECONDS)
                seconds = time.thread_time() - began
                rules.judged_seconds += seconds
                if rules.judged_seconds >= _SLICE_SECONDS:
                    is_costly = seconds > _COSTLY_SECONDS * (self._next - first)
                    rest_seconds, rules.judged_seconds = _REST_FACTOR * rules.judged_seconds, 0
                    await asyncio.sleep(rest_seconds if is_costly else 0)

    def _judge_until(self, moment: float) -> None:
        by_type, events, decode, now = self._rules.by_type, self._events, validator.decode, time.monotonic
        last_rule = built = None
        for position in range(self._next, len(events)):
            event = events[position]
            if (rule := by_type.get(event.type)) is None:
                if self._rules.rejects_unknown and event.type not in by_type:
                    self.findings[position] = _unknown(event.type)
            elif len(event.data) > rule.quick_bytes:
                self._hard[position] = rule
            else:
                if rule is not last_rule or built is None:
                    last_rule, built = rule, _validator(rule)
                try:
                    if not built.is_valid(value := decode(event.data)):
                        if not rule.explains_quickly:
                            self._hard[position] = rule
                        elif cause := validator.misfit(built, value):
                            self.findings[position] = _violation(event.type, rule, cause)
                except (msgspec.DecodeError, ValueError, RecursionError):
                    self._hard[position] = rule
                if now() > moment:
                    break
        self._next = position + 1

    async def in_sandbox(self, workspace: str, deadline: float) -> None:
        if not self._hard:
            return
        positions = iter(list(self._hard))
        calls = [(rule.schema, self._events[position].data) for position, rule in self._hard.items()]
        with contextlib.suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(deadline - time.monotonic()):
                async for cause in runner.judge(workspace, calls):
                    rule = self._hard.pop(position := next(positions))
                    if cause:
                        cause = _TOO_COSTLY if cause is runner.OVERRAN else cause
                        self.findings[position] = _violation(self._events[position].type, rule, cause)

    def give_up(self) -> None:
        """On the events for which there was no time."""
        for position in (*self._hard, *range(self._next, len(self._events))):
            type = self._events[position].type
            if rule := self._rules.by_type.get(type):
                message = f"there was no time to check this against the schema of {type}"
                self.findings[position] = Finding(NOT_CHECKED, message, rule.enforces)
            elif self._rules.rejects_unknown and type not in self._rules.by_type:
                self.findings[position] = _unknown(type)


async def check(workspace: str, rules: Rules, events: Sequence[Event], deadline: float) -> dict[int, Finding]:
    """What is wrong, by the events' positions. Those not reached by the monotonic `deadline` are `not_checked`."""
    if not rules.rejects_unknown and not any(map(rules.by_type.get, {event.type for event in events})):
        return {}
    work = _Check(rules, events)
    await work.on_loop(deadline)
    await work.in_sandbox(workspace, deadline)
    work.give_up()
    return work.findings

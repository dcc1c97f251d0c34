"""The events that a publisher holds, and the thread that sends them."""

import asyncio
import contextlib
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from . import publishing
from .compat import timeout
from .connection import Connection, log
from .errors import PomboError
from .records import Accepted, Receipt
from .results import PublishResult, new_signal, settle

_CALL_BYTES = 995_000  # with the keys, under the megabyte that proxies commonly let through
_MAY_BLAME_ONE_EVENT = (400, 413)


class Options(TypedDict, total=False):
    max_events: int
    max_bytes: int
    max_in_flight: int
    max_wait_seconds: float
    timeout_seconds: float


@dataclass(frozen=True)
class Limits:
    max_events: int = 10_000
    max_bytes: int = 16 * 1024 * 1024
    max_in_flight: int = 4
    max_wait_seconds: float = 0.1  # keeps a trickle within a key's default of 600 calls a minute
    timeout_seconds: float = 120  # outlasts the minute for which a key can be over its limit

    def __post_init__(self) -> None:
        for name in ("max_events", "max_bytes", "max_in_flight", "timeout_seconds"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0")
        if not self.max_wait_seconds >= 0:
            raise ValueError("max_wait_seconds must not be negative")


# A wait that either kind of publisher can do: it yields what to wait for, and for how many seconds at most.
Waits = Generator[tuple[Future[None], float], None, None]


def wait_out(waits: Waits) -> None:
    with contextlib.closing(waits):
        for signal, seconds in waits:
            wait([signal], min(seconds, 3600))


async def await_out(waits: Waits) -> None:
    with contextlib.closing(waits):
        for signal, seconds in waits:
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(seconds):
                    await asyncio.wrap_future(signal)


class Entry(NamedTuple):
    draft: publishing.Draft
    result: PublishResult
    keys: list[str]  # no call may overtake an earlier one that has one of these


def _calls(entries: Iterable[Entry], most: int) -> list[list[Entry]]:
    """The first calls that these fill, as many as may be under way together. Only the first may be short of events."""
    calls: list[list[Entry]] = [[]]
    room, earlier_keys = _CALL_BYTES, set[str]()
    for entry in entries:
        room -= len(entry.draft.text)
        if calls[-1] and (len(calls[-1]) == publishing.MAX_EVENTS or room < 0):
            if len(calls) == most:
                return calls
            earlier_keys.update(key for each in calls[-1] for key in each.keys)
            calls.append([])
            room = _CALL_BYTES - len(entry.draft.text)
        if not earlier_keys.isdisjoint(entry.keys):
            break
        calls[-1].append(entry)
    return calls if len(calls) == 1 or len(calls[-1]) == publishing.MAX_EVENTS else calls[:-1]


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """On this thread, since Python's executors take no more work once the program is exiting."""
        return socket.getaddrinfo(host, port, **options)


class Buffer:
    """Any thread may call it. An entry goes from `_line`, if it found no room, through `_held` to its result."""

    def __init__(self, connection: Connection, add_keys: bool, limits: Limits) -> None:
        self._connection = connection
        self._add_keys = add_keys
        self._limits = limits
        self._full_call = min(publishing.MAX_EVENTS, limits.max_events)
        self._lock = threading.RLock()
        self._line: dict[Future[None], Entry] = {}  # oldest first
        self._held: deque[tuple[Entry, float]] = deque()  # each with the time by which it should leave
        self._held_bytes = 0
        self._settled = 0
        self._flushes: dict[Future[None], int] = {}  # each waits until so many are settled
        self._rejected = 0  # since the last flush, as are the next two
        self._failed = 0
        self._failure: PomboError | None = None
        self._answered_at = 0.0
        self._is_closed = False
        self._is_waiting = False  # the sender, for `_has_news`
        self._has_news = asyncio.Event()
        self._ended = new_signal()
        self._loop = _Loop()
        self._sender = self._loop.create_task(self._send_all())
        self._thread = threading.Thread(target=self._run, name="pombo-publisher", daemon=True)
        # Unlike `atexit`, this also runs when a process of `multiprocessing` ends, and not in a fork's child.
        from multiprocessing.util import Finalize  # slow to load

        self._at_exit = Finalize(None, self._close_at_exit, exitpriority=0)
        self._thread.start()

    # For callers.

    def add(self, event: Mapping[str, Any]) -> tuple[PublishResult, Waits | None]:
        """If there is no room, the event is taken only by doing the waits."""
        result = PublishResult(self._lock)
        try:
            keys = [str(event[name]) for name in ("ordering_key", "idempotency_key") if name in event]
            entry = Entry(publishing.draft(event), result, keys)
        except PomboError as error:
            self._reject(result, error)
            return result, None
        with self._lock:
            if self._is_closed:
                raise RuntimeError("this publisher is closed")
            if self._line or not self._has_room(entry):
                return result, self._get_room(entry)
            self._hold(entry)
            if len(self._held) in (1, self._full_call):
                self._wake()
        return result, None

    def _get_room(self, entry: Entry) -> Waits:
        admitted = new_signal()
        try:
            with self._lock:
                if self._is_closed:
                    raise RuntimeError("this publisher is closed")
                self._line[admitted] = entry
                self._admit()
                self._wake()
            yield from self._wait_for(admitted)
        finally:
            with self._lock:
                is_left_out = self._line.pop(admitted, None) is not None
                self._admit()
        if is_left_out:
            raise self._stalled("buffer_full", "this event was not taken")

    def flush(self) -> Waits:
        flushed = new_signal()
        try:
            with self._lock:
                if not self._held:
                    return
                self._flushes[flushed] = self._settled + len(self._held)
                self._wake()
            yield from self._wait_for(flushed)
        finally:
            with self._lock:
                self._flushes.pop(flushed, None)
        if not flushed.done():
            raise self._stalled("publish_timeout", "its events are still held, and are being tried")

    def close(self) -> Waits:
        self.end()
        yield from self._wait_for(self._ended)
        if not self._ended.done():
            self._call_sender(self._sender.cancel)
            yield from self._wait_for(self._ended)

    def end(self) -> None:
        """Take no more, and send what is held. It takes no lock, so the garbage collector may call it."""
        self._is_closed = True
        self._call_sender(self._has_news.set)

    def report(self) -> int:
        """How many were rejected since the last report. Raises if a call has failed since."""
        with self._lock:
            rejected, failed, cause = self._rejected, self._failed, self._failure
            self._rejected, self._failed, self._failure = 0, 0, None
        if cause:
            message = f"publishing {failed} of the events failed: {cause.message}"
            raise PomboError(cause.code, message, status=cause.status, request_id=cause.request_id)
        return rejected

    def _close_at_exit(self) -> None:
        try:
            wait_out(self.close())
        finally:
            if held := len(self._held):
                log.error("exiting with %d events that may not have been published", held)

    def _wait_for(self, signal: Future[None]) -> Waits:
        """Until it is done, or Pombo has taken no call for `timeout_seconds`."""
        if threading.current_thread() is self._thread and not signal.done():
            raise RuntimeError("a result's callback runs on the publisher's thread, and cannot wait for it")
        began = time.monotonic()
        while not signal.done():
            seconds = max(began, self._answered_at) + self._limits.timeout_seconds - time.monotonic()
            if seconds <= 0:
                return
            yield signal, seconds

    def _stalled(self, code: str, outcome: str) -> PomboError:
        cause = f"Pombo took none of the publisher's calls for {self._limits.timeout_seconds:g} s"
        return PomboError(code, f"{cause}; {outcome}", status=503)

    def _call_sender(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # it has ended
            self._loop.call_soon_threadsafe(callback)

    # Under the lock.

    def _has_room(self, entry: Entry) -> bool:
        """An event over `max_bytes` is held alone."""
        fits = self._held_bytes + len(entry.draft.text) <= self._limits.max_bytes
        return not self._held or (fits and len(self._held) < self._limits.max_events)

    def _hold(self, entry: Entry) -> None:
        self._held.append((entry, time.monotonic() + self._limits.max_wait_seconds))
        self._held_bytes += len(entry.draft.text)

    def _admit(self) -> None:
        while self._line and self._has_room(self._line[admitted := next(iter(self._line))]):
            self._hold(self._line.pop(admitted))
            admitted.set_result(None)

    def _wake(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._call_sender(self._has_news.set)

    # On the sender's thread.

    def _run(self) -> None:
        error = self._stalled("publish_timeout", "it was closed, and its oldest events may yet arrive")
        try:
            self._loop.run_until_complete(self._sender)
        except asyncio.CancelledError:
            pass
        except BaseException as cause:  # a callback's `sys.exit`, or a bug
            log.exception("the publisher has stopped")
            error = PomboError("internal_error", f"the publisher has stopped: {cause!r}")
        self._is_closed = True
        for call in (calls := asyncio.all_tasks(self._loop)):
            call.cancel()
        if calls:
            self._loop.run_until_complete(asyncio.wait(calls))
        while left := self._all_held():
            self._fail(left, error)
            self._release(len(left))
        self._loop.run_until_complete(self._connection.aclose())
        self._loop.close()
        self._at_exit.cancel()
        self._ended.set_result(None)

    async def _send_all(self) -> None:
        while await self._await_call():
            with self._lock:
                calls = _calls((entry for entry, _ in self._held), self._limits.max_in_flight)
            await asyncio.gather(*[self._send(entries, self._drafts(entries)) for entries in calls])
            self._release(sum(map(len, calls)))

    def _drafts(self, entries: list[Entry]) -> list[publishing.Draft]:
        drafts = [entry.draft for entry in entries]
        return publishing.with_keys(drafts) if self._add_keys else drafts

    async def _await_call(self) -> bool:
        """Until a call is due; false if none ever will be."""
        while True:
            self._has_news.clear()
            with self._lock:
                seconds = self._held[0][1] - time.monotonic() if self._held else None
                is_awaited = self._is_closed or self._line or self._flushes
                if seconds is None:
                    if self._is_closed:
                        return False
                elif seconds <= 0 or is_awaited or len(self._held) >= self._full_call:
                    self._is_waiting = False
                    return True
                self._is_waiting = True
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(seconds):
                    await self._has_news.wait()

    def _all_held(self) -> list[Entry]:
        with self._lock:
            return [entry for entry, _ in self._held]

    async def _send(self, entries: list[Entry], drafts: list[publishing.Draft]) -> None:
        """Returns once each has its result. No later round of calls starts before, so that a retry is not overtaken."""
        try:
            receipt = await publishing.send(self._connection, drafts, self._add_keys, patient=True)
        except PomboError as error:
            if error.status not in _MAY_BLAME_ONE_EVENT or len(entries) == 1:
                self._fail(entries, error)
            else:
                half = len(entries) // 2
                await self._send(entries[:half], drafts[:half])
                await self._send(entries[half:], drafts[half:])
        else:
            self._settle(entries, receipt)
        self._answered_at = time.monotonic()

    def _settle(self, entries: list[Entry], receipt: Receipt) -> None:
        outcomes: dict[int, Accepted | PomboError] = {each.index: each for each in receipt.accepted}
        outcomes |= {each.index: PomboError(each.code, each.message) for each in receipt.rejected}
        for index, (_, result, _) in enumerate(entries):
            if isinstance(outcome := outcomes[index], PomboError):
                self._reject(result, outcome)
            else:
                outcome.index = 0  # as if it had been published alone
                publishing.log_warnings(outcome)
                settle(result, outcome)

    def _reject(self, result: PublishResult, error: PomboError) -> None:
        log.error("an event was rejected: %r", str(error))
        with self._lock:
            self._rejected += 1
        settle(result, error)

    def _fail(self, entries: list[Entry], error: PomboError) -> None:
        results = [entry.result for entry in entries if not entry.result.done()]
        log.error("publishing %d of the events failed: %s", len(results), error)
        with self._lock:
            self._failed, self._failure = self._failed + len(results), self._failure or error
        for result in results:
            settle(result, error)

    def _release(self, count: int) -> None:
        """Give the room of the oldest to those in line."""
        with self._lock:
            self._held_bytes -= sum(len(self._held.popleft()[0].draft.text) for _ in range(count))
            self._settled += count
            self._admit()
            for flushed in [each for each, needed in self._flushes.items() if needed <= self._settled]:
                del self._flushes[flushed]
                flushed.set_result(None)

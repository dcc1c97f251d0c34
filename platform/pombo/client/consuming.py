"""The state of a consume loop: what it holds, what it has finished, and when it ends."""

import asyncio
import contextlib
import math
import time
import traceback
from collections import deque
from collections.abc import Iterable
from typing import Protocol, TypedDict

from typing_extensions import Self

from .compat import timeout
from .connection import is_passing, log, pause_seconds
from .errors import PomboError
from .prefetch import SOON_SECONDS, Prefetch, is_last_attempt
from .records import Message

_TICK_SECONDS = 1
_LONG_POLL_SECONDS = 20
_SHORTEST_LEASE_SECONDS = 5
_MAX_DELAY_SECONDS = 600
_PARTING_SECONDS = 10
_HEAD_START_SECONDS = 0.02


class Flag(Protocol):
    def is_set(self) -> bool: ...


class Options(TypedDict, total=False):
    concurrency: int
    batch: int | None
    lease_seconds: int | None
    retry_seconds: float
    limit: int | None
    idle_seconds: float | None
    stop: Flag | None


class Leases(Protocol):
    """The calls of a client that a loop needs."""

    async def pull(
        self,
        subscription_id: str,
        *,
        max: int,
        lease_seconds: int | None,
        wait_seconds: float,
        ack: Iterable[Message],
    ) -> list[Message]: ...

    async def ack(self, subscription_id: str, messages: Iterable[Message]) -> int: ...

    async def nack(
        self,
        subscription_id: str,
        messages: Iterable[Message],
        *,
        delay_seconds: float,
        reason: str | None = None,
    ) -> int: ...

    async def extend(
        self, subscription_id: str, messages: Iterable[Message], *, lease_seconds: int | None
    ) -> int: ...

    async def release(self, subscription_id: str, messages: Iterable[Message]) -> int: ...


class Job:
    """A message given to a handler. Its own thread marks how far it got, so that this is known after an interrupt."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.began: float | None = None
        self.seconds: float | None = None  # once the handler has ended
        self.failure: Exception | None = None

    def begin(self) -> Message:
        self.began = time.monotonic()
        return self.message

    def end(self, failure: Exception | None = None) -> None:
        assert self.began is not None
        self.failure, self.seconds = failure, time.monotonic() - self.began

    def needs_head_start(self) -> bool:
        """If this handler kills the process at once, a pull beside it could lose another message's last attempt."""
        is_young = self.began is None or time.monotonic() - self.began < _HEAD_START_SECONDS
        return is_young and is_last_attempt(self.message)


class Consumer:
    """Each of `concurrency` workers calls `next`, runs the job, and calls `settle`. Leases are kept meanwhile."""

    def __init__(
        self,
        client: Leases,
        subscription_id: str,
        *,
        concurrency: int = 1,
        batch: int | None = None,
        lease_seconds: int | None = None,
        retry_seconds: float = 1,
        limit: int | None = None,
        idle_seconds: float | None = None,
        stop: Flag | None = None,
    ) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self.concurrency = concurrency
        self.handled = 0
        self._client = client
        self._id = subscription_id
        self._batch = batch
        self._lease_seconds = lease_seconds
        self._retry_seconds = retry_seconds
        self._limit = math.inf if limit is None else limit
        self._idle_seconds = math.inf if idle_seconds is None else idle_seconds
        self._stop = stop
        self._prefetch = Prefetch(concurrency)
        # A message goes from `_waiting` through `_running` to `_to_ack`, or untried to `_to_release`.
        self._waiting: deque[Message] = deque()
        self._running: set[Job] = set()
        self._to_ack: list[Message] = []
        self._to_release: list[Message] = []
        self._pulled_at: float | None = None
        self._extend_at = math.inf
        self._extend_by: int | None = None
        self._pulling: asyncio.Task[None] | None = None
        self._pulling_since = 0.0
        self._one_asks, self._one_reports = asyncio.Lock(), asyncio.Lock()
        self._has_news = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._keeper = asyncio.create_task(self._keep())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._keeper.cancel()
        await self._end_pull()
        await asyncio.wait([self._keeper])
        interrupted = []
        for job in self._running:
            if job.began is None:
                self._to_release.append(job.message)
            elif job.seconds is not None and job.failure is None:
                self._to_ack.append(job.message)
            else:
                interrupted.append(job.message)
        self._let_go()
        try:
            async with timeout(_PARTING_SECONDS):
                await self._report()
                await self._client.nack(self._id, interrupted, delay_seconds=0)
        except (PomboError, asyncio.TimeoutError) as failure:
            log.warning("some messages will come again when their leases end: %r", failure)

    async def _end_pull(self) -> None:
        """A young pull's messages may be on their way. An older one waits in the API, which sees its client go."""
        if pull := self._pulling:
            try:
                await asyncio.wait([pull], timeout=self._pulling_since + _TICK_SECONDS - time.monotonic())
            finally:
                pull.cancel()
                await asyncio.gather(pull, return_exceptions=True)

    async def end(self) -> None:
        """Give out no more jobs."""
        if not self._ended.done():
            self._ended.set_result(None)

    def _room(self) -> float:
        return self._limit - self.handled - len(self._running)

    def _is_over(self) -> bool:
        return self._ended.done() or self._room() <= 0 or (self._stop is not None and self._stop.is_set())

    async def next(self) -> Job | None:
        """None at the end. Once a pull has worked, it outlasts any outage."""
        async with self._one_asks:
            idle_at, failures = time.monotonic() + self._idle_seconds, 0
            while not self._is_over():
                if self._waiting and not self._to_release:
                    self._running.add(job := Job(self._waiting.popleft()))
                    return job
                was_busy = bool(self._running)  # their acks may make more messages available
                try:
                    if self._to_release:  # else the acks go with the pull
                        await self._report()
                    if not self._waiting:
                        await self._pull(math.inf if was_busy else idle_at - time.monotonic())
                except PomboError as error:
                    if self._pulled_at is None or not is_passing(error) or time.monotonic() >= idle_at:
                        raise
                    log.warning("waiting for Pombo: %s", error)
                    await asyncio.wait([self._ended], timeout=pause_seconds(error, failures))
                    failures += 1
                    continue
                if was_busy:
                    idle_at = time.monotonic() + self._idle_seconds
                elif not self._waiting and time.monotonic() >= idle_at:
                    break
            await self.end()
            return None

    async def settle(self, job: Job) -> None:
        """Acknowledge a job that has ended, or have it retried."""
        if job.failure is not None:
            await self._retry(job.message, job.failure)
        self._running.remove(job)
        self.handled += 1
        self._prefetch.note_handled(job.seconds or 0)
        if job.failure is not None:
            return
        self._to_ack.append(job.message)
        if self._pulling:  # it may wait long, and the next message of an ordering key waits for this ack
            self._has_news.set()
        if self._waiting and self._batch is None and is_last_attempt(job.message):
            with contextlib.suppress(PomboError):  # now, or a crash in the next would make it a dead letter
                await self._report()

    async def _retry(self, message: Message, failure: Exception) -> None:
        delay = min(self._retry_seconds * 2 ** min(message.delivery_count - 1, 20), _MAX_DELAY_SECONDS)
        log.error("handling %s failed; it waits %g s", message.event_id, delay, exc_info=failure)
        reason = "".join(traceback.format_exception_only(failure)).strip()
        # Failing that, the message comes back when its lease ends.
        with contextlib.suppress(PomboError):
            await self._client.nack(self._id, [message], delay_seconds=delay, reason=reason)

    async def _pull(self, seconds_left: float) -> None:
        """In a task of its own, which an interrupt does not cancel: its messages must be released."""
        while any(job.needs_head_start() for job in self._running) and not self._ended.done():
            await asyncio.sleep(_HEAD_START_SECONDS / 4)
        must_look_up = self._stop is not None or (self._running and self._idle_seconds < math.inf)
        longest = _TICK_SECONDS if must_look_up else _LONG_POLL_SECONDS
        wait_seconds = 0 if self._pulled_at is None else min(max(seconds_left, 0), longest)
        pull = self._pulling = asyncio.create_task(self._take(wait_seconds))
        self._pulling_since = time.monotonic()
        await asyncio.wait([pull, self._ended], return_when=asyncio.FIRST_COMPLETED)
        if pull.done():
            self._pulling = None
            pull.result()

    async def _take(self, wait_seconds: float) -> None:
        free = self.concurrency - len(self._running)
        size = int(min(self._prefetch.size(free) if self._batch is None else self._batch, self._room()))
        async with self._one_reports:  # an ack that is on its way may make a message available
            done, self._to_ack = self._to_ack, []
        try:
            pulled = await self._client.pull(
                self._id,
                max=size,
                lease_seconds=self._lease_seconds,
                wait_seconds=wait_seconds,
                ack=done,
            )
        except BaseException:
            self._to_ack += done
            raise
        self._pulled_at = time.monotonic()
        if not pulled:
            return
        self._extend_by = pulled[0].lease_seconds or self._lease_seconds
        self._extend_at = min(self._extend_at if self._running else math.inf, self._next_extension())
        held, unwanted = self._prefetch.split(pulled) if self._batch is None else (pulled, [])
        self._waiting += held
        self._to_release += unwanted

    def _next_extension(self) -> float:
        return time.monotonic() + (self._extend_by or _SHORTEST_LEASE_SECONDS) / 3

    def _let_go(self) -> None:
        self._to_release += self._waiting
        self._waiting.clear()

    async def _report(self) -> None:
        """Send the acks and the releases. What an outage holds up is sent the next time."""
        async with self._one_reports:
            if sent := self._to_ack.copy():
                await self._client.ack(self._id, sent)
                del self._to_ack[: len(sent)]
            if sent := self._to_release.copy():
                try:
                    await self._client.release(self._id, sent)
                except PomboError as error:
                    if is_passing(error):
                        raise
                    log.warning("some messages will come again when their leases end: %s", error)
                del self._to_release[: len(sent)]

    async def _keep(self) -> None:
        while True:
            with contextlib.suppress(asyncio.TimeoutError):
                async with timeout(_TICK_SECONDS):
                    await self._has_news.wait()
            self._has_news.clear()
            if self._waiting and (self._is_over() or self._is_stuck()):
                self._let_go()
                self._prefetch.start_over()
            try:
                if time.monotonic() >= self._extend_at:
                    await self._extend()
                await self._report()
            except PomboError as error:
                log.warning("cannot keep the leases: %s", error)

    def _is_stuck(self) -> bool:
        """The handlers have slowed down, and another worker may be idle."""
        return self._batch is None and time.monotonic() - (self._pulled_at or 0) > 2 * SOON_SECONDS

    async def _extend(self) -> None:
        held = [*(job.message for job in self._running), *self._waiting]
        due_again = self._next_extension()
        await self._client.extend(self._id, held, lease_seconds=self._extend_by)
        self._extend_at = min(due_again, self._next_extension())  # a pull may have shortened the lease

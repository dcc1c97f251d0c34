"""`Client`: `AsyncClient`'s operations, run on a background thread while the caller waits."""

import asyncio
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self, Unpack

from . import buffer, consuming
from .asynchronous import AsyncClient
from .publisher import Publisher
from .records import Event, Message, Receipt

P = ParamSpec("P")
T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a thread does not survive a fork


def _loop() -> asyncio.AbstractEventLoop:
    if (pid := os.getpid()) not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name="pombo-client", daemon=True).start()
        else:
            loop.close()
    return _loops[pid]


def _run(work: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """If this is interrupted, as by Ctrl-C, the work has not begun, or is cancelled and has ended.

    An interrupt can come between any two steps. So the coroutine is made on the loop's thread, and the waits are on
    queues, which unlike a `Future` take no lock in Python code.
    """
    loop = _loop()
    ended: SimpleQueue[asyncio.Future[T]] = SimpleQueue()
    cancelled: SimpleQueue[object] = SimpleQueue()
    tasks: list[asyncio.Future[T]] = []

    async def call() -> T:
        return await work(*args, **kwargs)

    def start() -> None:
        tasks.append(loop.create_task(call()))
        tasks[0].add_done_callback(ended.put)

    def cancel() -> None:
        if tasks and tasks[0].cancel():
            tasks[0].add_done_callback(cancelled.put)
        else:
            cancelled.put(None)

    try:
        loop.call_soon_threadsafe(start)
        task = ended.get()
    except BaseException:
        loop.call_soon_threadsafe(cancel)
        cancelled.get()
        raise
    return task.result()


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(method, self._async, *args, **kwargs)

    return call


def _iterate(items: AsyncIterable[T]) -> Iterator[T]:
    iterator = aiter(items)
    while (item := _run(lambda: anext(iterator, None))) is not None:
        yield item


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncIterable[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return _iterate(method(self._async, *args, **kwargs))

    return call


@contextlib.contextmanager
def _entered(context: AbstractAsyncContextManager[T, None]) -> Iterator[T]:
    entered = _run(context.__aenter__)
    try:
        yield entered
    finally:
        _run(context.__aexit__, None, None, None)


def _work(consumer: consuming.Consumer, handler: Callable[[Message], object]) -> None:
    while job := _run(consumer.next):
        try:
            result = handler(job.begin())
        except Exception as failure:
            job.end(failure)
        else:
            if inspect.iscoroutine(result):
                result.close()
                job.began = None  # none of its code has run
                raise TypeError("an async handler needs AsyncClient")
            job.end()
        _run(consumer.settle, job)


def _work_on_threads(consumer: consuming.Consumer, handler: Callable[[Message], object]) -> None:
    """A thread cannot be interrupted, so after Ctrl-C or one worker's error the others finish their jobs."""
    with ThreadPoolExecutor(consumer.concurrency, "pombo-handler") as threads:
        try:
            workers = [threads.submit(_work, consumer, handler) for _ in range(consumer.concurrency)]
            wait(workers, return_when=FIRST_EXCEPTION)
        finally:
            _run(consumer.end)
    for worker in workers:
        worker.result()


class Client:
    """A workspace's API, with the arguments and methods of `AsyncClient`. Threads may share one."""

    def __init__(
        self,
        url: str | None = None,
        workspace: str | None = None,
        api_key: str | None = None,
        *,
        timeout_seconds: float = 30,
        retries: int = 5,
        idempotency_keys: bool = True,
    ) -> None:
        self._async = AsyncClient(
            url,
            workspace,
            api_key,
            timeout_seconds=timeout_seconds,
            retries=retries,
            idempotency_keys=idempotency_keys,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    close = _blocking(AsyncClient.aclose)
    publish = _blocking(AsyncClient.publish)
    events = _iterating(AsyncClient.events)
    get_event = _blocking(AsyncClient.get_event)
    create_subscription = _blocking(AsyncClient.create_subscription)
    list_subscriptions = _blocking(AsyncClient.list_subscriptions)
    get_subscription = _blocking(AsyncClient.get_subscription)
    update_subscription = _blocking(AsyncClient.update_subscription)
    delete_subscription = _blocking(AsyncClient.delete_subscription)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    rewind = _blocking(AsyncClient.rewind)
    rotate_secret = _blocking(AsyncClient.rotate_secret)
    retry = _blocking(AsyncClient.retry)
    resend = _blocking(AsyncClient.resend)
    send_test = _blocking(AsyncClient.send_test)
    attempts = _iterating(AsyncClient.attempts)
    pull = _blocking(AsyncClient.pull)
    ack = _blocking(AsyncClient.ack)
    nack = _blocking(AsyncClient.nack)
    extend = _blocking(AsyncClient.extend)
    release = _blocking(AsyncClient.release)
    dead_letters = _iterating(AsyncClient.dead_letters)
    replay = _blocking(AsyncClient.replay)
    replay_all = _blocking(AsyncClient.replay_all)
    discard = _blocking(AsyncClient.discard)
    customers = _iterating(AsyncClient.customers)
    delete_customer = _blocking(AsyncClient.delete_customer)
    create_customer_token = _blocking(AsyncClient.create_customer_token)
    revoke_customer_tokens = _blocking(AsyncClient.revoke_customer_tokens)
    erase = _blocking(AsyncClient.erase)
    get_erasure = _blocking(AsyncClient.get_erasure)
    create_source = _blocking(AsyncClient.create_source)
    list_sources = _blocking(AsyncClient.list_sources)
    get_source = _blocking(AsyncClient.get_source)
    update_source = _blocking(AsyncClient.update_source)
    delete_source = _blocking(AsyncClient.delete_source)
    put_type = _blocking(AsyncClient.put_type)
    types = _iterating(AsyncClient.types)
    get_type = _blocking(AsyncClient.get_type)
    delete_type = _blocking(AsyncClient.delete_type)
    export_catalog = _blocking(AsyncClient.export_catalog)
    stats = _blocking(AsyncClient.stats)
    get_settings = _blocking(AsyncClient.get_settings)
    update_settings = _blocking(AsyncClient.update_settings)

    def publish_many(self, events: Iterable[Mapping[str, Any]], *, traceparent: str | None = None) -> Receipt:
        """See `AsyncClient.publish_many`."""
        # Read on the caller's thread: a generator may block, or use this client.
        return _run(self._async.publish_many, list(events), traceparent=traceparent)

    def publisher(self, **options: Unpack[buffer.Options]) -> Publisher:
        """See `AsyncClient.publisher`."""
        return Publisher(self._async._connection, self._async._add_keys, buffer.Limits(**options))

    def consume(
        self, subscription_id: str, handler: Callable[[Message], object], **options: Unpack[consuming.Options]
    ) -> int:
        """See `AsyncClient.consume`. The handler may block. It runs on the caller's thread if `concurrency` is 1."""
        with _entered(consuming.Consumer(self._async, subscription_id, **options)) as consumer:
            (_work if consumer.concurrency == 1 else _work_on_threads)(consumer, handler)
        return consumer.handled

    @contextlib.contextmanager
    def stream(
        self,
        types: Sequence[str] | None = None,
        *,
        customer: str | None = None,
        seat: str | None = None,
        last_event_id: str | None = None,
    ) -> Iterator[Iterator[Event]]:
        """See `AsyncClient.stream`."""
        stream = self._async.stream(types, customer=customer, seat=seat, last_event_id=last_event_id)
        with _entered(stream) as events:
            yield _iterate(events)

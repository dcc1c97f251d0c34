"""The workers and dispatchers of one processor: which of them serves a subscription, and how many there may be."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from pombo_processors.deliver.dispatcher import Dispatcher
from pombo_processors.deliver.shared import Shared
from pombo_processors.deliver.sockets import share
from pombo_processors.deliver.worker import Worker

TIMER_SECONDS = 60  # what is due later than this is left to the sweep
_MAX_CUSTOMER_WORKERS = 4000
_CUSTOMER_IDLE_SECONDS = 0.5

_Group = tuple[str, bool]  # a workspace's customers whose receivers have just failed, or its others


class Supervisor:
    """A workspace's own subscription always has a worker while it has work.

    A customer's goes to its workspace's dispatcher, and has a worker only if that asks for one and there is a place.
    """

    def __init__(self, shared: Shared, owns: Callable[[str], bool]) -> None:
        self._shared = shared
        self._owns = owns
        self.workers: dict[str, Worker] = {}
        self._dispatchers: dict[str, Dispatcher] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._free_places = _MAX_CUSTOMER_WORKERS
        self._places: Counter[_Group] = Counter()
        self._without_place: dict[_Group, dict[str, None]] = {}
        self.running: set[asyncio.Task[None]] = set()
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake(self, subscription: str, workspace: str | None, seconds: float = 0) -> Worker | None:
        """It has work in so many seconds. `workspace` is given for a customer's. Returns its worker, if it has one."""
        worker = self._open_worker(subscription)
        if worker is None and workspace is None:
            worker = self.workers[subscription] = Worker(self._shared, subscription)
            self._start(self._run_worker(subscription, worker))
        if worker:
            worker.wake(time.monotonic() + seconds if seconds > 0 else 0)
        elif workspace and seconds > 0:
            self.wake_later(subscription, workspace, seconds)
        elif workspace:
            self._dispatcher(workspace).wake(subscription)
        return worker

    def wake_later(self, subscription: str, workspace: str, seconds: float) -> None:
        loop, timer = asyncio.get_running_loop(), self._timers.get(subscription)
        seconds = max(seconds, 0.002)  # a timer of no time at all would not say when it is due
        if seconds < TIMER_SECONDS and not (timer and timer.when() <= loop.time() + seconds):
            if timer:
                timer.cancel()
            self._timers[subscription] = loop.call_later(seconds, self._ring, subscription, workspace)

    def give_worker(self, subscription: str, workspace: str, *, has_failed: bool) -> None:
        if worker := self._open_worker(subscription):
            worker.wake()
        else:
            self._without_place.setdefault((workspace, has_failed), {})[subscription] = None
            self._fill_places((workspace, has_failed))

    def tick(self) -> None:
        """Each second."""
        self._shared.destinations.webhooks.close_idle()
        for worker in self.workers.values():
            worker.tick()
        for group in list(self._without_place):
            self._fill_places(group)

    def drop_others(self) -> None:
        """After the partitions have changed. The sweep gives new dispatchers the work that is still this process's."""
        for subscription, worker in self.workers.items():
            if not self._owns(subscription):
                worker.close()
        for dispatcher in self._dispatchers.values():
            dispatcher.close()

    def _open_worker(self, subscription: str) -> Worker | None:
        worker = self.workers.get(subscription)
        return (
            None if worker is None or worker.closing else worker
        )  # one that is closing may wait long for a receiver

    def _dispatcher(self, workspace: str) -> Dispatcher:
        dispatcher = self._dispatchers.get(workspace)
        if dispatcher is None or dispatcher.closing:
            dispatcher = self._dispatchers[workspace] = Dispatcher(self._shared, workspace, self)
            self._start(self._run_dispatcher(workspace, dispatcher))
        return dispatcher

    def _ring(self, subscription: str, workspace: str) -> None:
        del self._timers[subscription]
        if self._owns(subscription):
            self.wake(subscription, workspace)

    def _fill_places(self, group: _Group) -> None:
        waiting = self._without_place.get(group, {})
        while waiting and share(self._free_places, self._places[group]):
            del waiting[subscription := next(iter(waiting))]
            if self._owns(subscription) and not self._open_worker(subscription):
                worker = self.workers[subscription] = Worker(
                    self._shared, subscription, _CUSTOMER_IDLE_SECONDS
                )
                self._free_places -= 1
                self._places[group] += 1
                self._start(self._run_customer_worker(subscription, worker, group))
        if not waiting:
            self._without_place.pop(group, None)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self.running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

    async def _run_worker(self, subscription: str, worker: Worker) -> None:
        await worker.run()
        if self.workers.get(subscription) is worker:
            del self.workers[subscription]

    async def _run_customer_worker(self, subscription: str, worker: Worker, group: _Group) -> None:
        await self._run_worker(subscription, worker)
        self.wake_later(subscription, group[0], worker.due_at - time.monotonic())
        self._free_places += 1
        self._places[group] -= 1
        if not self._places[group]:
            del self._places[group]
        self._fill_places(group)

    async def _run_dispatcher(self, workspace: str, dispatcher: Dispatcher) -> None:
        await dispatcher.run()
        if self._dispatchers.get(workspace) is dispatcher:
            del self._dispatchers[workspace]

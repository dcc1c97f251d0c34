"""The metrics of pushed deliveries. They count a batch at a time: `Histogram.observe` would be a twentieth of a delivery."""

from bisect import bisect_right
from collections.abc import Iterator
from math import inf

from prometheus_client import REGISTRY, Counter
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from pombo.queue.messages import Attempt

_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, inf)


class _Series:
    def __init__(self) -> None:
        self._counts = [0] * len(_BOUNDS)
        self._sum = 0.0

    def observe(self, seconds: list[float]) -> None:
        if seconds:
            seconds.sort()
            pairs = zip(self._counts, _BOUNDS, strict=True)
            self._counts = [count + bisect_right(seconds, bound) for count, bound in pairs]
            self._sum += sum(seconds)

    def add_to(self, family: HistogramMetricFamily, *labels: str) -> None:
        family.add_metric(
            labels, list(zip(map(floatToGoString, _BOUNDS), self._counts, strict=True)), self._sum
        )


class _Timings(Collector):
    def __init__(self) -> None:
        self._latency, self._success, self._failure = _Series(), _Series(), _Series()

    def observe(self, attempts: list[Attempt]) -> None:
        self._latency.observe([each.message.waited_seconds for each in attempts if each.message.count == 1])
        self._success.observe([each.duration_ms / 1000 for each in attempts if not each.error])
        self._failure.observe([each.duration_ms / 1000 for each in attempts if each.error])

    def collect(self) -> Iterator[HistogramMetricFamily]:
        latency = HistogramMetricFamily("pombo_delivery_latency_seconds", "From accepted to first attempt.")
        self._latency.add_to(latency)
        yield latency
        duration = HistogramMetricFamily(
            "pombo_webhook_duration_seconds", "Of a webhook attempt.", labels=["outcome"]
        )
        self._success.add_to(duration, "success")
        self._failure.add_to(duration, "failure")
        yield duration


TIMINGS = _Timings()
REGISTRY.register(TIMINGS)

_LEASES = Counter(
    "pombo_worker_leases", "Deliveries that workers leased or released, by the way taken.", ["way"]
)
ON_DEMAND, PREFETCHED, ON_INSERT, DISPATCHED, RELEASED = map(
    _LEASES.labels, ("on_demand", "prefetched", "on_insert", "dispatched", "released")
)

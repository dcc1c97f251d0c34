"""The figures of a run: what its history shows, and what the roles' processes held."""

import asyncio
import contextlib
import statistics
from collections import Counter, defaultdict

import psutil

from tests.faults.checker import repeats
from tests.faults.history import FAILING

_EDGE_SECONDS = 0.5  # calls this near an outage's start may have come before it


async def watch(cluster, peaks):
    """Keep in `peaks` the most memory, threads and open files that a process of each role has had."""
    while True:
        for name, roles in cluster.roles.items():
            for role in roles:
                with contextlib.suppress(psutil.Error):
                    process = psutil.Process(role.pid)
                    now = {
                        "memory_mb": process.memory_info().rss >> 20,
                        "threads": process.num_threads(),
                        "files": process.num_fds(),
                    }
                    peaks[name] = dict(Counter(peaks.get(name)) | Counter(now))
        await asyncio.sleep(1)


def _calls_without(history, server):
    spans = [(each.began, each.ended) for each in history.faults if each.outage == server and each.ended]
    return [
        call
        for call in history.calls
        if any(began + _EDGE_SECONDS < call.began < ended for began, ended in spans)
    ]


def summarize(history, violations):
    recoveries = defaultdict(list)
    for fault in history.faults:
        if fault.recovered:
            recoveries[fault.name if fault.is_alone else "overlapping"].append(
                round(fault.recovered - fault.ended, 1)
            )
    every_recovery = [seconds for each in recoveries.values() for seconds in each]
    delivered, kinds = Counter(), Counter(violation.kind for violation in violations)
    for consumer, arrivals in history.arrivals.items():
        delivered[consumer.name] += len(arrivals)
    refusals = [call.ended - call.began for call in _calls_without(history, "kafka") if call.status == 503]
    unkeyed = [call for call in _calls_without(history, "postgres") if call.producer == "unkeyed"]
    accepted = {each.token for each in history.accepted}
    return {
        "accepted": len(accepted),
        "accepted_by_way": dict(Counter(history.sent[token].way for token in accepted)),
        "refused_records": sum(tokens.count(None) for tokens in history.records.values()),
        "stored": len(history.rows),
        "faults": len(history.faults),
        "overlapping_faults": sum(not fault.is_alone for fault in history.faults),
        "lost": kinds["lost"],
        "violations": len(violations),
        "violations_by_kind": dict(kinds),
        "delivered": dict(+delivered),
        "dead_letters": sum(map(len, history.dead.values())),
        "began_failing": dict(
            Counter(history.subscriptions[row.about].name for row in history.rows if row.type == FAILING)
        ),
        "set_aside": len(history.aside),
        "repeats": dict(Counter(consumer.kind for consumer, _ in repeats(history))),
        "unanswered_attempts": dict(Counter(error for each in history.unanswered.values() for error in each)),
        "repeats_in_rolling_restarts": kinds["repeated"],
        "recovery_median_seconds": round(statistics.median(every_recovery), 1) if recoveries else None,
        "recovery_max_seconds": max(every_recovery, default=None),
        "recovery_max_seconds_by_fault": {name: max(each) for name, each in sorted(recoveries.items())},
        "election_seconds": sorted(
            round(f.election_seconds, 1) for f in history.faults if f.election_seconds
        ),
        "caught_up_max_seconds": round(max((f.caught_up - f.ended for f in history.faults), default=0), 1),
        "slowest_503_without_kafka_seconds": round(max(refusals), 2) if refusals else None,
        "unkeyed_calls_without_postgres": len(unkeyed),
        "unkeyed_calls_refused_without_postgres": sum(call.status != 202 for call in unkeyed),
    }

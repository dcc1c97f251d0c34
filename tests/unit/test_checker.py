"""The checker passes a sound history, and names each defect that is planted in it."""

import pytest

from tests.faults.checker import check, repeats
from tests.faults.history import FAILING, RECOVERED, Accepted, Arrival, Consumer, Fault, History, Row, Sent

WEBHOOK = Consumer("shop", "webhook", "webhook", ("paid",))
ORDERED = Consumer("shop", "pull", "ordered pull", ("paid",), ordered=True)
STREAM = Consumer("shop", "sse", "stream", ordered=True)
TOPIC = Consumer("shop", "topic", "topic", ordered=True)


@pytest.fixture
def history():
    """Events 1 to 3 share an ordering key, and no subscription wants event 4. Event n arrives at time n."""
    history = History(garbage={"junk"}, aside={"junk"})
    for n, type, line in ((1, "paid", "a"), (2, "paid", "a"), (3, "paid", "a"), (4, "seen", None)):
        history.sent[f"t{n}"] = Sent("shop", type, True, line)
        history.accepted.append(Accepted(f"t{n}", f"evt_{n}", n))
        history.rows.append(Row("shop", n, f"evt_{n}", type, f"t{n}"))
    for consumer in (WEBHOOK, ORDERED, STREAM, TOPIC):
        rows = filter(consumer.wants, history.rows)
        history.arrivals[consumer] = [Arrival(row.event_id, row.token, row.seq, row.seq) for row in rows]
    history.stats["shop"] = {"published": 4, "completed": 6, "dlq_inflow": 0, "depth": 0}
    return history


def kinds(history):
    return {violation.kind for violation in check(history)}


def test_a_sound_history_passes(history):
    assert check(history) == []


@pytest.mark.parametrize("event_id", ["evt_5", None], ids=["published", "through the gateway"])
def test_an_accepted_event_that_is_not_stored_is_lost(history, event_id):
    history.sent["t5"] = Sent("shop", "paid", True)
    assert check(history) == []
    history.accepted.append(Accepted("t5", event_id, 5))
    assert kinds(history) == {"lost"}


@pytest.mark.parametrize("consumer", [WEBHOOK, ORDERED, STREAM, TOPIC], ids=str)
def test_an_event_that_misses_a_consumer_is_lost(history, consumer):
    del history.arrivals[consumer][1]
    assert ("lost", f"evt_2 never reached {consumer}") in check(history)


def test_a_dead_letter_is_no_loss_if_it_is_counted_and_announced(history):
    history.dead[WEBHOOK].add(history.arrivals[WEBHOOK].pop().event_id)
    assert kinds(history) == {"lost", "stats"}
    history.dead_announced.add("evt_3")
    history.stats["shop"] |= {"completed": 5, "dlq_inflow": 1}
    assert check(history) == []


def test_garbage_that_is_not_set_aside_is_lost(history):
    history.aside.clear()
    assert kinds(history) == {"lost"}


@pytest.mark.parametrize(
    ("consumer", "expected"),
    [(ORDERED, {"reordered"}), (TOPIC, {"reordered"}), (STREAM, {"reordered", "stream"}), (WEBHOOK, set())],
    ids=["ordered pull", "topic", "stream", "webhook"],
)
def test_a_reorder_counts_where_order_is_promised(history, consumer, expected):
    arrivals = history.arrivals[consumer]
    arrivals[1], arrivals[2] = arrivals[2], arrivals[1]
    assert kinds(history) == expected


@pytest.mark.parametrize(
    "arrival",
    [Arrival("evt_9", "t9", 9), Arrival("evt_1", "t2", 9), Arrival("evt_4", "t4", 9)],
    ids=["not in the table", "with another's data", "of a type not asked for"],
)
def test_a_phantom_delivery_is_found(history, arrival):
    history.arrivals[WEBHOOK].append(arrival)
    assert kinds(history) == {"phantom"}


def test_a_row_that_nobody_sent_is_a_phantom(history):
    del history.sent["t4"], history.accepted[3]
    assert kinds(history) == {"phantom"}


def with_customer(history):
    """Event 1 is Ana's, who has a webhook."""
    anas = Consumer("shop", "webhook", "ana's webhook", ("paid",), customer="ana")
    history.sent["t1"] = history.sent["t1"]._replace(customer="ana")
    history.rows[0] = history.rows[0]._replace(customer="ana")
    history.arrivals[anas] = [history.arrivals[WEBHOOK][0]]
    for arrivals in history.arrivals.values():
        arrivals[0] = arrivals[0]._replace(customer="ana")
    history.stats["shop"]["completed"] += 1
    assert check(history) == []
    return history.arrivals[anas]


def test_a_customer_gets_all_of_its_own_events_and_no_others(history):
    arrivals = with_customer(history)
    arrivals.append(history.arrivals[WEBHOOK][1])
    assert kinds(history) == {"phantom"}
    arrivals.clear()
    assert kinds(history) == {"lost"}


def test_a_customer_that_is_dropped_is_found_on_arrival_and_in_the_table(history):
    arrivals = with_customer(history)
    arrivals[0] = arrivals[0]._replace(customer=None)
    assert kinds(history) == {"customer"}
    history.rows[0] = history.rows[0]._replace(customer=None)
    assert ("customer", "evt_1 is stored with the customer None") in check(history)


def test_a_breaker_may_make_no_dead_letter(history):
    guarded = WEBHOOK._replace(breaker=True)
    history.arrivals[guarded] = history.arrivals.pop(WEBHOOK)
    history.dead[guarded].add(history.arrivals[guarded].pop().event_id)
    history.dead_announced.add("evt_3")
    history.stats["shop"] |= {"completed": 5, "dlq_inflow": 1}
    assert kinds(history) == {"breaker"}


@pytest.mark.parametrize(
    ("notices", "is_failing", "expected"),
    [
        ([FAILING, RECOVERED, FAILING], True, set()),
        ([FAILING, RECOVERED], False, set()),
        ([FAILING, FAILING, RECOVERED], False, {"notice"}),
        ([RECOVERED], False, {"notice"}),
        ([FAILING], False, {"notice"}),
        ([], True, {"notice"}),
    ],
)
def test_each_change_of_health_has_one_notice(history, notices, is_failing, expected):
    history.subscriptions["sub_1"] = WEBHOOK
    history.failing = {WEBHOOK} if is_failing else set()
    for seq, type in enumerate(notices, 5):
        history.rows.append(Row("shop", seq, f"evt_{seq}", type, None, about="sub_1"))
        history.stats["shop"]["published"] += 1
        for consumer in (STREAM, TOPIC):
            history.arrivals[consumer].append(Arrival(f"evt_{seq}", None, seq, seq))
    assert kinds(history) == expected


def test_a_notice_about_no_subscription_is_a_phantom(history):
    history.rows.append(Row("shop", 5, "evt_5", FAILING, None, about="sub_9"))
    assert "phantom" in kinds(history)


def test_a_key_may_be_only_one_event(history):
    history.rows.append(Row("shop", 5, "evt_5", "seen", "t4"))
    assert ("duplicate", "the key t4 is both evt_4 and evt_5") in check(history)
    history.sent["t4"] = Sent("shop", "seen", once=False)
    assert "duplicate" not in kinds(history)


def test_an_id_may_be_stored_only_once(history):
    history.rows.append(history.rows[3]._replace(seq=5))
    assert ("duplicate", "evt_4 is in the table 2 times") in check(history)


def test_a_gap_in_the_sequence_is_found_in_the_table_and_on_the_topic(history):
    history.rows[3] = history.rows[3]._replace(seq=5)
    assert [violation.kind for violation in check(history)] == ["gap", "gap"]


def test_a_stream_may_not_repeat(history):
    history.arrivals[STREAM].append(Arrival("evt_4", "t4", 9))
    assert kinds(history) == {"stream"}


@pytest.mark.parametrize(("graceful", "expected"), [(False, set()), (True, {"repeated"})])
def test_a_webhook_may_repeat_after_a_crash_but_not_after_a_restart(history, graceful, expected):
    history.faults.append(Fault("fault", began=1.5, ended=2, recovered=3, over=3, graceful=graceful))
    history.arrivals[WEBHOOK].append(Arrival("evt_2", "t2", 9))
    assert kinds(history) == expected
    assert [(consumer, first.event_id) for consumer, first in repeats(history)] == [(WEBHOOK, "evt_2")]


@pytest.mark.parametrize(("error", "expected"), [("webhook_timeout", set()), ("lease_expired", {"repeated"})])
def test_only_a_late_answer_excuses_a_repeat_in_a_restart(history, error, expected):
    history.faults.append(Fault("fault", began=1.5, ended=2, recovered=3, over=3, graceful=True))
    history.arrivals[WEBHOOK].append(Arrival("evt_2", "t2", 9))
    history.unanswered[WEBHOOK, "evt_2"] = [error]
    assert kinds(history) == expected


@pytest.mark.parametrize("figure", ["published", "completed", "dlq_inflow", "depth"])
def test_stats_must_add_up(history, figure):
    history.stats["shop"][figure] += 1
    assert kinds(history) == {"stats"}


def test_a_stall_a_wrong_health_and_a_trouble_are_reported(history):
    health = {"kafka": "up", "postgres": "up"}
    history.faults.append(Fault("fault", began=1, ended=2, outage="kafka", health=health))
    history.troubles.append("pombo api exited with status 1")
    assert kinds(history) == {"stalled", "health", "trouble"}


def arrived_by(history, way):
    """Its four events came this way, and no answer named their ids. Events 1 to 3 are in partition 0."""
    for token, sent in history.sent.items():
        history.sent[token] = sent._replace(way=way, once=way != "kafka")
    history.accepted = [each._replace(event_id=None) for each in history.accepted]
    if way == "kafka":
        history.records = {("shop", 0): ["t1", None, "t2", "t3"], ("shop", 1): ["t4"]}
    if way != "relay":
        history.counts["shop", way] = {"accepted": 4, "duplicate": 0, "refused": 1}
    assert check(history) == []


def store_another(history, token):
    """Event 5 is stored, counted and delivered as any is, so that only the rules of its way in can object."""
    history.rows.append(Row("shop", 5, "evt_5", "seen", token))
    history.stats["shop"]["published"] += 1
    for consumer in (STREAM, TOPIC):
        history.arrivals[consumer].append(Arrival("evt_5", token, 5, 5))
    for counts in history.counts.values():
        counts["accepted"] += 1


@pytest.mark.parametrize("way", ["source", "kafka", "relay"])
@pytest.mark.parametrize("defect", ["lost", "duplicate", "phantom"])
def test_each_way_in_may_lose_repeat_and_invent_nothing(history, way, defect):
    arrived_by(history, way)
    if defect == "lost":
        history.sent["t5"] = history.sent["t4"]
        history.accepted.append(Accepted("t5", None, 5))
    else:
        store_another(history, "t4" if defect == "duplicate" else "t5")
    assert kinds(history) - {"counts"} == {defect}


def test_the_topic_says_which_records_must_be_events_whatever_their_producer_heard(history):
    arrived_by(history, "kafka")
    history.sent["t5"] = history.sent["t4"]
    history.records["shop", 1].append("t5")
    assert check(history) == [("lost", "the record t5 became no event")]
    store_another(history, "t5")
    assert check(history) == []
    history.records["shop", 1].pop()
    assert check(history) == [("phantom", "t5 is 1 events, and 0 records")]


def test_a_record_that_is_written_twice_is_two_events(history):
    arrived_by(history, "kafka")
    history.records["shop", 1].append("t4")
    assert kinds(history) == {"lost"}
    store_another(history, "t4")
    assert check(history) == []


def test_records_are_stored_in_the_order_of_their_own_partition(history):
    arrived_by(history, "kafka")
    history.records = {("shop", 0): ["t1", None, "t4"], ("shop", 1): ["t2", "t3"]}
    assert check(history) == []
    history.records["shop", 0].reverse()
    assert check(history) == [("reordered", "t1 is stored before t4, of partition 0 of shop")]


@pytest.mark.parametrize(("token", "expected"), [("t5", {"reordered"}), ("another writer.5", set())])
def test_the_rows_of_one_writer_are_stored_in_their_order_even_without_a_key(history, token, expected):
    arrived_by(history, "relay")
    history.sent[token] = history.sent["t4"]
    history.accepted.insert(0, Accepted(token, None, 0))
    store_another(history, token)
    assert kinds(history) == expected


@pytest.mark.parametrize("way", ["kafka", "relay"])
def test_a_key_keeps_its_order_up_to_the_consumer_though_no_answer_named_an_id(history, way):
    arrived_by(history, way)
    history.arrivals[ORDERED].reverse()
    assert kinds(history) == {"reordered"}


@pytest.mark.parametrize(
    ("way", "count"),
    [("kafka", "accepted"), ("kafka", "duplicate"), ("kafka", "refused"), ("source", "accepted")],
)
def test_a_sources_counts_must_add_up(history, way, count):
    arrived_by(history, way)
    history.counts["shop", way][count] += 1
    assert kinds(history) == {"counts"}


def test_a_resend_that_was_answered_counts_as_a_duplicate(history):
    arrived_by(history, "source")
    history.accepted.append(Accepted("t4", None, 5))
    assert kinds(history) == {"counts"}
    history.counts["shop", "source"]["duplicate"] = 1
    assert check(history) == []

-- A receiver's health, and the breaker. Both change only under the queue's lock, with the results that they count.
--
-- A queue is failing from its third failure in a row until a success. If it has a breaker, that is then open: `lease`
-- gives out one delivery at a time, the probe, and a failure uses no attempt.

CREATE OR REPLACE FUNCTION pombo.breaker_is_open(q pombo.queues) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT q.failures >= 3 AND q.pause_after IS NOT NULL
$$;

-- Null if an attempt may start now, as far as the breaker goes.
CREATE OR REPLACE FUNCTION pombo.rests_until(q pombo.queues) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pombo.breaker_is_open(q) AND greatest(q.probe_at, q.probe_until) > now()
                THEN greatest(q.probe_at, q.probe_until) END
$$;

CREATE OR REPLACE FUNCTION pombo.trip(q pombo.queues, reason text) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    q.pause_at := NULL;
    IF NOT q.paused THEN
        q.paused := true;
        q.paused_reason := reason;
        PERFORM pombo.publish_notice(q, 'pombo.subscription.paused', reason);
    END IF;
    RETURN q;
END $$;

CREATE OR REPLACE FUNCTION pombo.record_success(q pombo.queues) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    IF q.failures >= 3 THEN
        q.health_since := now();
        q.pause_at := NULL;
        PERFORM pombo.publish_notice(q, 'pombo.subscription.recovered');
    END IF;
    q.failures := 0;
    q.last_success_at := now();
    RETURN q;
END $$;

-- One request, which held the delivery `id`, has failed. `retry` has the subscription's first and longest delay.
-- `is_blamed` says that a breaker takes the answer as the event's fault.
CREATE OR REPLACE FUNCTION pombo.record_failure(
    q pombo.queues, id text, error text, status smallint, is_blamed boolean, retry float8[], retry_after_seconds float8
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    begins boolean := q.failures = 2 AND NOT is_blamed;
    was_probe boolean := pombo.breaker_is_open(q) AND q.probe_until IS NOT NULL AND q.probed_id = id;
BEGIN
    q.last_error := error;
    q.failures := least(q.failures + (NOT is_blamed)::integer, 3);
    IF begins THEN
        q.health_since := now();
        q.pause_at := now() + q.pause_after;
        q.next_due_at := least(q.next_due_at, q.pause_at);
        q.failed_probes := 0;
        q.probed_id := id;
        q.probed_position := (SELECT position FROM pombo.chunk_of(q.subscription, id));
        PERFORM pombo.publish_notice(q, 'pombo.subscription.failing');
    END IF;
    q.failed_probes := q.failed_probes + was_probe::integer;
    -- A probe's lease sets both times, so they differ if someone has since asked for the next one now.
    IF begins OR (was_probe AND q.probe_at = q.probe_until) THEN
        q.probe_at := now() + make_interval(secs => greatest(
            least(retry[1] * 2 ^ least(q.failed_probes, 100), retry[2]) * (1 + random() / 10),
            least(coalesce(retry_after_seconds, 0), retry[2])));
    END IF;
    IF begins OR was_probe THEN
        q.probe_until := NULL;
    END IF;
    RETURN CASE WHEN status = 410 AND q.pause_after IS NOT NULL THEN pombo.trip(q, 'gone') ELSE q END;
END $$;

-- The ready chunk after the last one that was probed, or else the first; so one bad event cannot hold the breaker open.
CREATE OR REPLACE FUNCTION pombo.next_to_probe(q pombo.queues)
RETURNS TABLE (address tid, live boolean, "position" bigint, first_id text, size integer) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT b.ctid, b.live, b.position, b.first_id::text COLLATE "default", cardinality(b.ids)
    FROM (VALUES (1, q.probed_position, q.probed_id), (2, least(q.ready_from, q.again_from), '')) AS after (lap, at, id),
         (VALUES (true), (false)) AS kind (fresh), LATERAL (
             SELECT ctid, * FROM pombo.backlog b
             WHERE subscription = q.subscription AND state = 'ready' AND b.live = fresh
               AND (b.position, b.first_id) > (after.at, after.id)
             ORDER BY b.position, b.first_id LIMIT 1) b
    ORDER BY lap, b.position, b.first_id LIMIT 1;
END $$;

-- Null seconds take the breaker away. The time for which it has been failing still counts.
CREATE OR REPLACE FUNCTION pombo.set_breaker(subscription_ text, pause_after_seconds float8) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    wanted interval := make_interval(secs => pause_after_seconds);
BEGIN
    q.pause_at := CASE WHEN q.failures >= 3 THEN coalesce(q.pause_at - q.pause_after, now()) + wanted END;
    q.pause_after := wanted;
    q.next_due_at := least(q.next_due_at, q.pause_at);
    PERFORM pombo.save_queue(q);
END $$;

-- A queue that is still failing when it resumes is probed at once, and has its whole time to recover.
CREATE OR REPLACE FUNCTION pombo.set_paused(subscription_ text, paused_ boolean) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    IF q.paused AND NOT paused_ AND pombo.breaker_is_open(q) THEN
        q.probe_at := now();
        q.pause_at := now() + q.pause_after;
        q.next_due_at := least(q.next_due_at, q.pause_at);
    END IF;
    q.paused := paused_;
    q.paused_reason := NULL;
    PERFORM pombo.save_queue(q), pombo.wake(q);
END $$;

-- Returns 1 if there is a delivery to probe with, and null unless the breaker is open.
CREATE OR REPLACE FUNCTION pombo.probe_now(subscription_ text) RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    IF pombo.breaker_is_open(q) THEN
        q.probe_at := now();
        PERFORM pombo.save_queue(q), pombo.wake(q);
        RETURN least(q.depth, 1);
    END IF;
    RETURN NULL;
END $$;

-- Makes the delayed deliveries among the next chunks after an id ready. `last_id` is null at the backlog's end.
CREATE OR REPLACE FUNCTION pombo.end_backoffs(subscription_ text, after_id text, OUT due integer, OUT last_id text)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    WITH page AS MATERIALIZED (
        SELECT ctid AS address, state, first_id FROM pombo.backlog
        WHERE subscription = subscription_ AND first_id > coalesce(after_id, '') AND q.next_due_at IS NOT NULL
        ORDER BY first_id LIMIT 2000
    ), rested AS (
        UPDATE pombo.backlog SET state = 'ready', due_at = NULL
        WHERE ctid = ANY (ARRAY(SELECT address FROM page WHERE state = 'delayed')) RETURNING position
    )
    SELECT count(*), least(q.again_from, min(position)), (SELECT max(first_id) FROM page HAVING count(*) = 2000)
    INTO due, q.again_from, last_id FROM rested;
    IF due > 0 THEN
        PERFORM pombo.save_queue(q), pombo.wake(q);
    END IF;
END $$;

-- It looks at a bounded number of timers, so it can miss a retry behind very many scheduled events.
CREATE OR REPLACE FUNCTION pombo.next_retry_at(q pombo.queues) RETURNS timestamptz LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT greatest(due_at, now()) FROM (
                SELECT due_at, state FROM pombo.backlog WHERE subscription = q.subscription AND due_at >= q.next_due_at
                ORDER BY due_at LIMIT 2000) timers
            WHERE state = 'delayed' LIMIT 1);
END $$;

-- The steps from which the ledger's operations are built. An operation locks its queue with `open_queue`, passes
-- the row from step to step, and writes it once with `save_queue`.

CREATE FUNCTION pombo.open_queue(subscription_ text) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues;
BEGIN
    SELECT * INTO q FROM pombo.queues WHERE subscription = subscription_ FOR NO KEY UPDATE;
    RETURN q;
END $$;

CREATE FUNCTION pombo.save_queue(q pombo.queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pombo.queues
    SET last_position = q.last_position, ready_from = q.ready_from, again_from = q.again_from,
        next_due_at = q.next_due_at, depth = q.depth, scheduled = q.scheduled, completed = q.completed, attempts = q.attempts,
        retries = q.retries, dlq_inflow = q.dlq_inflow, dead_letters = q.dead_letters
    WHERE subscription = q.subscription;
END $$;

CREATE FUNCTION pombo.wake(q pombo.queues) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify(CASE WHEN q.webhook THEN 'pombo_webhooks' ELSE 'pombo_inbox' END, q.subscription)
$$;

-- Ids as runs, each with the place of its first member among them.
CREATE FUNCTION pombo.runs_of(ids_ text[]) RETURNS TABLE (run text[], place bigint) LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(id ORDER BY id COLLATE "C"), min(n)
    FROM unnest(ids_) WITH ORDINALITY AS item (id, n) GROUP BY (n - 1) / 100, pombo.tick(id) COLLATE "C"
$$;

-- Adds deliveries at the end of the queue. None of them may be pending already.
CREATE FUNCTION pombo.enqueue(
    q pombo.queues, ids_ text[], keys text[], envelopes text[], since timestamptz, live_ boolean
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    IF q.ordered OR envelopes IS NOT NULL THEN
        INSERT INTO pombo.backlog
            (subscription, first_id, ids, position, queued_at, attempts, live, ordering_key, envelope, state)
        SELECT q.subscription, id, ARRAY[id], q.last_position + n, since, 0, live_, key, envelope,
               CASE WHEN key IS NULL THEN 'ready'
                    WHEN row_number() OVER (PARTITION BY key ORDER BY n) > 1 THEN 'waiting'
                    WHEN (SELECT position FROM pombo.backlog b
                          WHERE b.ordering_key = key AND b.subscription = q.subscription AND b.state <> 'scheduled'
                          ORDER BY position DESC LIMIT 1) IS NOT NULL THEN 'waiting'
                    ELSE 'ready'
               END::pombo.delivery_state
        FROM unnest(ids_, CASE WHEN q.ordered THEN keys END, envelopes) WITH ORDINALITY AS item (id, key, envelope, n);
    ELSE
        INSERT INTO pombo.backlog (subscription, first_id, ids, position, queued_at, attempts, live, state)
        SELECT q.subscription, run[1], run, q.last_position + place, since, 0, live_, 'ready' FROM pombo.runs_of(ids_);
    END IF;
    q.last_position := q.last_position + cardinality(ids_);
    q.depth := q.depth + cardinality(ids_);
    RETURN q;
END $$;

-- Queues a route's events: those with a due time as scheduled, the others at once.
CREATE FUNCTION pombo.admit(
    q pombo.queues, ids_ text[], keys text[], dues timestamptz[], since timestamptz, live_ boolean
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    added integer;
BEGIN
    IF dues IS NOT NULL THEN
        INSERT INTO pombo.backlog
            (subscription, first_id, ids, position, queued_at, due_at, attempts, live, ordering_key, state)
        SELECT q.subscription, id, ARRAY[id], q.last_position + n, due, due, 0, live_, key, 'scheduled'
        FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n) WHERE due > now();
        GET DIAGNOSTICS added = ROW_COUNT;
        q.scheduled := q.scheduled + added;
        q.last_position := q.last_position + cardinality(ids_);
        q.next_due_at := least(q.next_due_at, (SELECT min(due) FROM unnest(dues) due WHERE due > now()));

        SELECT array_agg(id ORDER BY n), array_agg(key ORDER BY n) INTO ids_, keys
        FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n) WHERE (due > now()) IS NOT TRUE;
    END IF;
    RETURN CASE WHEN ids_ IS NULL THEN q ELSE pombo.enqueue(q, ids_, keys, NULL, since, live_) END;
END $$;

-- When a lease that began now would end, if the queue's lane has made an offer that still holds. `offers` maps
-- subscriptions to the revision that their lane knows, and the seconds of its leases.
CREATE FUNCTION pombo.offered_until(q pombo.queues, offers jsonb) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT q.paused AND (offers -> q.subscription -> 0)::integer = q.revision
                THEN now() + make_interval(secs => (offers -> q.subscription -> 1)::float8) END
$$;

-- Adds the same new events to many unordered queues at once: as leased where an offer holds. Returns those queues.
CREATE FUNCTION pombo.fan_out(subscriptions text[], ids_ text[], since timestamptz, offers jsonb, token bigint)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    size integer := cardinality(ids_);
    leased text[];
    inboxes text[];
BEGIN
    WITH queue AS (
        UPDATE pombo.queues q
        SET last_position = last_position + size, depth = depth + size,
            attempts = attempts + CASE WHEN pombo.offered_until(q, offers) IS NULL THEN 0 ELSE size END,
            next_due_at = least(next_due_at, pombo.offered_until(q, offers))
        WHERE subscription = ANY (subscriptions)
        RETURNING subscription, webhook, last_position - size AS before, pombo.offered_until(q, offers) AS until
    ), runs AS MATERIALIZED (
        SELECT * FROM pombo.runs_of(ids_)
    ), added AS (
        INSERT INTO pombo.backlog (subscription, first_id, ids, position, queued_at, due_at, lease, attempts, live, state)
        SELECT subscription, run[1], run, before + place, since, until, CASE WHEN until IS NOT NULL THEN token END,
               (until IS NOT NULL)::integer, until IS NULL,
               CASE WHEN until IS NULL THEN 'ready' ELSE 'leased' END::pombo.delivery_state
        FROM queue, runs
    )
    SELECT array_agg(subscription) FILTER (WHERE until IS NOT NULL), array_agg(subscription) FILTER (WHERE NOT webhook)
    INTO leased, inboxes FROM queue;
    IF inboxes IS NOT NULL THEN
        PERFORM pg_notify('pombo_inbox', unnest(inboxes));
    END IF;
    RETURN leased;
END $$;

CREATE FUNCTION pombo.run_of(subscription_ text, id text) RETURNS SETOF pombo.backlog LANGUAGE sql STABLE AS $$
    SELECT * FROM pombo.backlog
    WHERE subscription = subscription_ AND first_id BETWEEN pombo.tick(id) AND id AND id = ANY (ids) LIMIT 1
$$;

-- The first ready runs, live or not: as few as hold `most` deliveries.
CREATE FUNCTION pombo.front(subscription_ text, live_ boolean, from_position bigint, most_runs integer, most integer)
RETURNS TABLE (address tid, live boolean, "position" bigint, first_id text, size integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR address, live, "position", first_id, size IN
        SELECT ctid, b.live, b.position, b.first_id, cardinality(ids) FROM pombo.backlog b
        WHERE subscription = subscription_ AND state = 'ready' AND b.live = live_ AND b.position >= from_position
        ORDER BY b.position, b.first_id LIMIT most_runs
    LOOP
        RETURN NEXT;
        most := most - size;
        EXIT WHEN most <= 0;
    END LOOP;
END $$;

-- Takes deliveries that were handed out from their runs and returns them, as runs; what is left of a run stays.
-- A lease that is given must still be the delivery's.
CREATE FUNCTION pombo.withdraw(subscription_ text, ids_ text[], leases bigint[], only_leased boolean)
RETURNS pombo.backlog[] LANGUAGE plpgsql AS $$
DECLARE
    runs pombo.backlog[];
BEGIN
    WITH wanted AS (
        SELECT pombo.tick(id) COLLATE "C" AS tick, lease, array_agg(id COLLATE "C" ORDER BY id COLLATE "C") AS ids
        FROM unnest(ids_, leases) AS item (id, lease) GROUP BY 1, 2
    ), hit AS (
        -- `width_bucket` is a binary search, where the array operators would compare every pair.
        SELECT address, taken FROM wanted w, LATERAL (
            SELECT ctid AS address,
                   CASE WHEN (w.ids[width_bucket(first_id, w.ids):])[:cardinality(ids)] = ids THEN ids
                        ELSE ARRAY(SELECT id FROM unnest(ids) id WHERE id = w.ids[width_bucket(id, w.ids)]) END AS taken
            FROM pombo.backlog b
            WHERE subscription = subscription_ AND first_id BETWEEN w.tick AND w.ids[cardinality(w.ids)]
              AND attempts > 0 AND (w.lease IS NULL OR w.lease = b.lease) AND (b.lease IS NOT NULL OR NOT only_leased)
              AND ids[cardinality(ids)] >= w.ids[1]
            OFFSET 0) run
        WHERE cardinality(taken) > 0
    ), gone AS (
        DELETE FROM pombo.backlog b USING hit WHERE b.ctid = hit.address RETURNING b.*, taken
    ), rest AS (
        INSERT INTO pombo.backlog
        SELECT position, queued_at, due_at, lease, state, attempts, live, subscription, kept[1], NULL, kept
        FROM gone, LATERAL (SELECT array_agg(id) AS kept FROM unnest(ids) id WHERE id <> ALL (taken)) remainder
        WHERE cardinality(taken) < cardinality(ids)
    )
    SELECT array_agg((position, queued_at, due_at, lease, state, attempts, live, subscription, taken[1],
                      ordering_key, taken, envelope)::pombo.backlog)
    INTO runs FROM gone;
    RETURN runs;
END $$;

CREATE FUNCTION pombo.size_of(runs pombo.backlog[]) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(cardinality(ids)), 0) FROM unnest(runs));
END $$;

CREATE FUNCTION pombo.log_leases(runs pombo.backlog[], error_ text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.attempts (tick, subscription, error, ids, times_ms, durations_ms)
    SELECT pombo.tick(first_id), subscription, error_, ids, ARRAY[began_ms],
           ARRAY[least(greatest(1000 * date_part('epoch', least(due_at, now())) - began_ms, 0), 2e9)]
    FROM unnest(runs), coalesce(lease / 1000, (1000 * date_part('epoch', now()))::bigint) AS began_ms;
END $$;

-- Lets the next event of each key go, after withdrawn runs that headed their lines have ended.
CREATE FUNCTION pombo.advance_lines(q pombo.queues, runs pombo.backlog[]) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    lowest bigint;
BEGIN
    IF q.ordered THEN
        WITH promoted AS (
            UPDATE pombo.backlog SET state = 'ready'
            WHERE ctid = ANY (ARRAY(
                SELECT (SELECT ctid FROM pombo.backlog b
                        WHERE b.ordering_key = head.ordering_key AND b.subscription = q.subscription
                          AND b.state <> 'scheduled' AND b.position > head.position
                        ORDER BY b.position LIMIT 1)
                FROM unnest(runs) head WHERE head.state IN ('ready', 'leased', 'delayed')))
            RETURNING position
        )
        SELECT min(position) INTO lowest FROM promoted;
        IF lowest IS NOT NULL THEN
            q.ready_from := least(q.ready_from, lowest);
            q.again_from := least(q.again_from, lowest);
            PERFORM pombo.wake(q);
        END IF;
    END IF;
    RETURN q;
END $$;

-- Ends withdrawn runs as delivered.
CREATE FUNCTION pombo.complete(q pombo.queues, runs pombo.backlog[]) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    size integer := pombo.size_of(runs);
BEGIN
    IF size = 0 THEN
        RETURN q;
    END IF;
    INSERT INTO pombo.usage AS u VALUES (q.workspace, (now() AT TIME ZONE 'UTC')::date, q.subscription, size)
    ON CONFLICT (workspace, day, subscription) DO UPDATE SET delivered = u.delivered + size;
    q.depth := q.depth - size;
    q.completed := q.completed + size;
    RETURN pombo.advance_lines(q, runs);
END $$;

-- Ends withdrawn runs as dead letters.
CREATE FUNCTION pombo.bury(q pombo.queues, runs pombo.backlog[], error text) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    size integer := pombo.size_of(runs);
    undue integer := pombo.size_of(ARRAY(SELECT run FROM unnest(runs) run WHERE state = 'scheduled'));
    replaced integer;
BEGIN
    IF size = 0 THEN
        RETURN q;
    END IF;
    DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM pombo.dead_letters d WHERE d.event_id = id AND d.subscription = q.subscription)
        FROM unnest(runs) run, unnest(run.ids) id));
    GET DIAGNOSTICS replaced = ROW_COUNT;

    WITH letter AS (
        INSERT INTO pombo.dead_letters (dead_at, attempts, subscription, event_id, last_error, ordering_key, envelope)
        SELECT date_trunc('milliseconds', now()), run.attempts, q.subscription, member, error,
               coalesce(run.ordering_key, stored.ordering_key), coalesce(run.envelope, stored.envelope)
        FROM unnest(runs) run CROSS JOIN unnest(run.ids) member
        LEFT JOIN LATERAL (SELECT e.ordering_key, pombo.envelope(e) FROM pombo.events e
                           WHERE e.account_id = q.workspace AND e.id = member OFFSET 0) stored ON true
        ORDER BY run.position, member
        RETURNING *
    )
    INSERT INTO pombo.dead_outbox SELECT *, q.workspace FROM letter;

    q.depth := q.depth - (size - undue);
    q.scheduled := q.scheduled - undue;
    q.dlq_inflow := q.dlq_inflow + size;
    q.dead_letters := q.dead_letters + size - replaced;
    RETURN pombo.advance_lines(q, runs);
END $$;

-- Puts withdrawn runs back after a failed attempt, to be ready after the delay; or buries those with no attempt left.
-- Each gets a row of its own, so that ready runs never interleave and a lease can take them from the front.
CREATE FUNCTION pombo.fail(q pombo.queues, runs pombo.backlog[], delay_seconds float8, error text)
RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    due timestamptz := CASE WHEN delay_seconds > 0 THEN now() + make_interval(secs => delay_seconds) END;
BEGIN
    INSERT INTO pombo.backlog
    SELECT position, queued_at, due, CASE WHEN delay_seconds IS NULL THEN lease END, -- no delay given: it ran out
           CASE WHEN due IS NULL THEN 'ready' ELSE 'delayed' END::pombo.delivery_state,
           attempts, false, subscription, id, ordering_key, ARRAY[id], envelope
    FROM unnest(runs), unnest(ids) id WHERE (attempts >= q.max_attempts) IS NOT TRUE;
    IF FOUND THEN
        q.next_due_at := least(q.next_due_at, due);
        q.again_from := least(q.again_from, (SELECT min(position) FROM unnest(runs) WHERE due IS NULL));
    END IF;
    RETURN pombo.bury(q, ARRAY(SELECT run FROM unnest(runs) run WHERE attempts >= q.max_attempts), error);
END $$;

-- Acts on due times that have come, for a bounded number of runs: scheduled events, ended leases and backoffs.
CREATE FUNCTION pombo.release(q pombo.queues) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    expired pombo.backlog[];
    ids_ text[];
    keys text[];
    since timestamptz;
BEGIN
    IF (q.next_due_at <= now()) IS NOT TRUE THEN
        RETURN q;
    END IF;
    WITH due AS MATERIALIZED (
        SELECT ctid AS address, state, position FROM pombo.backlog
        WHERE subscription = q.subscription AND due_at BETWEEN q.next_due_at AND now()
        ORDER BY due_at, position LIMIT 2000
    ), rested AS (
        UPDATE pombo.backlog SET state = 'ready', due_at = NULL
        WHERE ctid = ANY (ARRAY(SELECT address FROM due WHERE state = 'delayed'))
    ), gone AS (
        DELETE FROM pombo.backlog b WHERE ctid = ANY (ARRAY(SELECT address FROM due WHERE state <> 'delayed'))
        RETURNING b AS run, b.*
    )
    SELECT array_agg(run) FILTER (WHERE state = 'leased'),
           array_agg(first_id ORDER BY due_at, position) FILTER (WHERE state = 'scheduled'),
           array_agg(ordering_key ORDER BY due_at, position) FILTER (WHERE state = 'scheduled'),
           min(due_at) FILTER (WHERE state = 'scheduled'),
           least(q.again_from, (SELECT min(position) FROM due WHERE state = 'delayed'))
    INTO expired, ids_, keys, since, q.again_from FROM gone;

    IF expired IS NOT NULL THEN
        PERFORM pombo.log_leases(expired, 'lease_expired');
        q := pombo.fail(q, expired, NULL, 'lease_expired');
    END IF;
    IF ids_ IS NOT NULL THEN
        q.scheduled := q.scheduled - cardinality(ids_);
        q := pombo.enqueue(q, ids_, keys, NULL, since, true);
    END IF;
    q.next_due_at := (SELECT due_at FROM pombo.backlog WHERE subscription = q.subscription AND due_at >= q.next_due_at
                      ORDER BY due_at LIMIT 1);
    RETURN q;
END $$;

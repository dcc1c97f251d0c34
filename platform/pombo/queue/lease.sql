-- The first ready chunks, fresh or not: as few as hold `most` deliveries.
CREATE OR REPLACE FUNCTION pombo.first_ready(
    subscription_ text, fresh boolean, from_position bigint, most_chunks integer, most integer
)
RETURNS TABLE (address tid, live boolean, "position" bigint, first_id text, size integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR address, live, "position", first_id, size IN
        SELECT ctid, b.live, b.position, b.first_id, cardinality(ids) FROM pombo.backlog b
        WHERE subscription = subscription_ AND state = 'ready' AND b.live = fresh AND b.position >= from_position
        ORDER BY b.position, b.first_id LIMIT most_chunks
    LOOP
        RETURN NEXT;
        most := most - size;
        EXIT WHEN most <= 0;
    END LOOP;
END $$;

-- How many deliveries, in the order in which `lease` takes them, make up `read_bytes`. Null if all of them do not.
CREATE OR REPLACE FUNCTION pombo.count_fitting(q pombo.queues, fresh_first boolean, most integer, ahead integer)
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH placed AS MATERIALIZED (
            SELECT first_id, sum(size) OVER (ORDER BY live <> fresh_first, position, first_id COLLATE "C") - size AS before
            FROM (SELECT * FROM pombo.first_ready(q.subscription, true, q.ready_from, most + ahead, most + ahead)
                  UNION ALL
                  SELECT * FROM pombo.first_ready(q.subscription, false, q.again_from, most, most + ahead)) candidate
        )
        SELECT min(number) FROM (
            SELECT before + place AS number, sum(bytes) OVER (ORDER BY before + place) AS total_bytes
            FROM placed,
                 LATERAL (SELECT ids FROM pombo.backlog b WHERE subscription = q.subscription AND b.first_id = placed.first_id COLLATE "C"
                          OFFSET 0) chunk,
                 pombo.large_among(q.workspace, chunk.ids)) counted
        WHERE total_bytes >= pombo.read_bytes());
END $$;

-- Whether deliveries may go out now, to a caller who knows this revision of the subscription, or any if null.
CREATE OR REPLACE FUNCTION pombo.may_lease(q pombo.queues, known_revision integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN q.paused IS FALSE AND (known_revision <> q.revision) IS NOT TRUE
           AND NOT (SELECT disabled FROM pombo.workspaces WHERE id = q.workspace)
           AND NOT EXISTS (SELECT FROM pombo.filter_holds WHERE subscription = q.subscription);
END $$;

-- False only if a lease would find nothing, ready or due.
CREATE OR REPLACE FUNCTION pombo.may_have_work(q pombo.queues) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT q.paused AND (q.next_due_at <= now() OR
        q.depth > 0 AND least(q.ready_from, q.again_from) <= q.last_position AND pombo.rests_until(q) IS NULL)
$$;

-- Nothing that is timed comes due sooner.
CREATE OR REPLACE FUNCTION pombo.seconds_until_due(q pombo.queues) RETURNS float8 LANGUAGE sql AS $$
    SELECT CASE WHEN NOT q.paused THEN date_part('epoch', least(q.next_due_at, pombo.rests_until(q)) - clock_timestamp()) END
$$;

-- Leases the oldest ready deliveries; for a webhook, a coin decides whether first attempts or the rest go first.
-- It takes `ahead` more than `most`, but no more than `most` retries. Nothing is leased when the caller's
-- revision, if given, is not the current one, which is null once the subscription is gone.
-- While the breaker is open it leases one delivery, the probe, and only when that is due.
-- If large events cut a lease short, `next_due_seconds` is exactly 0.
-- Each chunk comes back as its ids, their count of attempts, and how long they have waited.
-- The events come as columns: ids, types and, if asked for, sequences joined by spaces, and envelopes by line breaks.
-- `traces` has the id and the traceparent of each event that has one, all joined by spaces.
CREATE OR REPLACE FUNCTION pombo.lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8, token bigint,
    with_sequences boolean,
    OUT current_revision integer, OUT leased_chunks json, OUT event_ids text, OUT types bytea, OUT envelopes bytea,
    OUT next_due_seconds float8, OUT sequences text, OUT traces text
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues;
    opened pombo.queues;
    deadline timestamptz;
    fresh_first boolean;
    probing boolean;
    fitting integer;
    is_cut boolean;
    chunks pombo.backlog[];
    lowests text[];
    highests text[];
    tenant text;
    replayed text[];
BEGIN
    -- Even a row's lock is a write, and takes a transaction id.
    SELECT * INTO q FROM pombo.queues queue WHERE subscription = subscription_ AND pombo.may_have_work(queue) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        SELECT revision, pombo.seconds_until_due(queue) INTO current_revision, next_due_seconds
        FROM pombo.queues queue WHERE subscription = subscription_;
        RETURN;
    END IF;
    opened := q;
    deadline := clock_timestamp() + make_interval(secs => seconds);
    fresh_first := CASE WHEN q.webhook THEN random() < 0.5 END;
    -- A lease that a crash of Postgres forgets is only a repeat, so it does not wait for the disk.
    SET LOCAL synchronous_commit = off;
    current_revision := q.revision;
    IF most < 1 OR NOT pombo.may_lease(q, known_revision) THEN
        RETURN;
    END IF;
    IF q.next_due_at <= now() THEN
        q := pombo.promote(q);
    END IF;
    probing := pombo.breaker_is_open(q);
    IF probing THEN
        most := 1;
        ahead := 0;
    ELSIF pombo.has_large_events(q.workspace) THEN
        fitting := pombo.count_fitting(q, fresh_first, most, ahead);
        is_cut := fitting < most + ahead;
        IF is_cut THEN
            most := least(most, fitting);
            ahead := fitting - most;
        END IF;
    END IF;

    WITH candidate AS MATERIALIZED (
        SELECT * FROM pombo.first_ready(subscription_, true, q.ready_from, most + ahead, most + ahead) WHERE NOT probing
        UNION ALL
        SELECT * FROM pombo.first_ready(subscription_, false, q.again_from, most, most + ahead) WHERE NOT probing
        UNION ALL
        SELECT * FROM pombo.next_to_probe(q) WHERE probing AND NOT q.paused AND pombo.rests_until(q) IS NULL
    ), placed AS (
        SELECT address,
               (most + ahead + size
                - sum(size) OVER (ORDER BY live <> fresh_first, position, first_id COLLATE "C"))::integer AS room
        FROM candidate
    ), gone AS (
        DELETE FROM pombo.backlog b USING placed WHERE b.ctid = address AND room > 0 RETURNING b.*, room
    ), split AS (
        INSERT INTO pombo.backlog AS b
            (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ordering_key, ids, envelope)
        SELECT position, queued_at, new.due_at, new.lease, new.state, new.attempts, new.live, subscription,
               part.ids[1], ordering_key, part.ids, envelope
        FROM gone, LATERAL (VALUES (deadline, ids[:room]), (NULL, ids[room + 1:])) AS part (until, ids),
             pombo.under_lease(gone.attempts, gone.live, token, part.until) new
        WHERE cardinality(part.ids) > 0
        RETURNING b AS chunk, b.*
    )
    SELECT array_agg(chunk),
           json_agg(json_build_array(array_to_string(ids, ' '), attempts, date_part('epoch', now() - queued_at))
                    ORDER BY position, first_id),
           q.attempts + coalesce(sum(cardinality(ids)), 0),
           q.retries + coalesce(sum(cardinality(ids)) FILTER (WHERE attempts > 1), 0),
           CASE WHEN probing THEN q.ready_from
                ELSE coalesce((SELECT min(position) FROM candidate WHERE live), q.last_position + 1) END,
           CASE WHEN probing THEN q.again_from
                ELSE coalesce((SELECT min(position) FROM candidate WHERE NOT live), q.last_position + 1) END
    INTO chunks, leased_chunks, q.attempts, q.retries, q.ready_from, q.again_from
    FROM split WHERE state = 'leased';

    IF probing AND chunks IS NOT NULL THEN
        q.probed_position := (chunks[1]).position;
        q.probed_id := (chunks[1]).first_id;
        q.probe_at := deadline;
        q.probe_until := deadline;
    END IF;
    IF chunks IS NOT NULL THEN
        q.next_due_at := least(q.next_due_at, deadline);
        tenant := pombo.tenant_text(q.workspace);
        SELECT coalesce(array_agg(lowest), '{}'), coalesce(array_agg(highest), '{}') INTO lowests, highests
        FROM unnest(chunks) chunk, pombo.id_ranges(chunk.ids) WHERE chunk.envelope IS NULL;
        SELECT string_agg(id, ' '), convert_to(string_agg(type, ' ') FILTER (WHERE q.webhook), 'UTF8'),
               convert_to(string_agg(envelope, E'\n'), 'UTF8'), string_agg(seq::text, ' ') FILTER (WHERE with_sequences),
               string_agg(id || ' ' || traceparent, ' ') FILTER (WHERE traceparent IS NOT NULL), array_agg(id) FILTER (WHERE is_replay)
        INTO event_ids, types, envelopes, sequences, traces, replayed
        FROM (SELECT e.id, e.type, pombo.envelope_with(e, tenant) AS envelope, e.seq, e.traceparent, false AS is_replay
              FROM pombo.events_between(q.workspace, lowests, highests) e
              UNION ALL
              -- A replay's own envelope may have outlived its event. The JSON functions refuse some valid data.
              SELECT first_id, substring(envelope FROM '"type":"([^"]*)'), envelope, coalesce(
                  CASE WHEN with_sequences THEN (SELECT seq FROM pombo.events_with_ids(q.workspace, ARRAY[first_id])) END, 0),
                  NULL, true
              FROM unnest(chunks) WHERE envelope IS NOT NULL
             ) leased;
        IF replayed IS NOT NULL THEN
            SELECT concat_ws(' ', traces, string_agg(id || ' ' || traceparent, ' ')) INTO traces
            FROM pombo.events_with_ids(q.workspace, replayed);
        END IF;
    END IF;
    IF q IS DISTINCT FROM opened THEN
        PERFORM pombo.save_queue(q);
    END IF;
    next_due_seconds := CASE WHEN is_cut THEN 0 ELSE pombo.seconds_until_due(q) END;
END $$;

-- Returns how many it acted on, or null if the subscription is gone.
CREATE OR REPLACE FUNCTION pombo.extend(subscription_ text, ids_ text[], leases bigint[], seconds float8)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[] := pombo.take(q.subscription, ids_, leases, only_leased => true);
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
BEGIN
    INSERT INTO pombo.backlog
        (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ordering_key, ids, envelope)
    SELECT position, queued_at, deadline, lease, 'leased', attempts, false, subscription, first_id, ordering_key, ids, envelope
    FROM unnest(chunks);
    q.next_due_at := least(q.next_due_at, deadline);
    PERFORM pombo.save_queue(q);
    RETURN pombo.count_deliveries(chunks) WHERE q.subscription IS NOT NULL;
END $$;

-- Puts back deliveries that nobody has started, as if they had not been leased. Returns as `extend` does.
CREATE OR REPLACE FUNCTION pombo.release(subscription_ text, ids_ text[], leases bigint[])
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[] := pombo.take(q.subscription, ids_, leases, only_leased => true);
    size integer := pombo.count_deliveries(chunks);
BEGIN
    -- A worker releases the end of a chunk. A consumer may name any, and ready chunks of a pull must not interleave.
    INSERT INTO pombo.backlog
        (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ordering_key, ids, envelope)
    SELECT position, queued_at, NULL, NULL, 'ready', attempts - 1, false, subscription, part[1], ordering_key, part, envelope
    FROM unnest(chunks),
         LATERAL (SELECT ids WHERE q.webhook UNION ALL SELECT ARRAY[unnest(ids)] WHERE NOT q.webhook) AS parts (part);
    SELECT q.attempts - size, q.retries - coalesce(sum(cardinality(ids)) FILTER (WHERE attempts > 1), 0),
           least(q.again_from, min(position))
    INTO q.attempts, q.retries, q.again_from FROM unnest(chunks);
    IF q.probe_until IN (SELECT due_at FROM unnest(chunks)) THEN
        q.probe_at := now();
        q.probe_until := NULL;
    END IF;
    PERFORM pombo.save_queue(q), pombo.wake(q);

    -- An outage can keep a worker from saying this until its leases have run out, and used last attempts.
    IF q.webhook AND size < cardinality(ids_) THEN
        PERFORM pombo.replay(subscription_, event_id, NULL, NULL, 1) FROM (
            SELECT event_id FROM pombo.dead_letters
            WHERE event_id = ANY (ids_) AND subscription = subscription_ AND last_error = 'lease_expired'
            ORDER BY number) untried;
    END IF;
    RETURN size WHERE q.subscription IS NOT NULL;
END $$;

-- Releases whatever was leased under a token, for a caller who never learned what that was.
CREATE OR REPLACE FUNCTION pombo.release_token(subscription_ text, token bigint) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues;
    ids_ text[];
BEGIN
    -- The statement that leases may still be running: as `store` it holds the first lock, and as `lease` the second.
    PERFORM FROM pombo.heads
    WHERE workspace = (SELECT workspace FROM pombo.queues WHERE subscription = subscription_) FOR SHARE;
    q := pombo.open_queue(subscription_);
    ids_ := ARRAY(SELECT unnest(ids) FROM pombo.backlog
                  WHERE subscription = subscription_ AND due_at BETWEEN q.next_due_at AND now() + interval '6 minutes'
                    AND lease = token);
    PERFORM pombo.release(subscription_, ids_, array_fill(token, ARRAY[cardinality(ids_)]));
END $$;

CREATE OR REPLACE FUNCTION pombo.log_lease_ends(chunks pombo.backlog[], error_ text, reason text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.attempts (tick, subscription, error, response, ids, times_ms, durations_ms)
    SELECT pombo.id_bucket(first_id), subscription, error_, reason, ids, ARRAY[began_ms],
           ARRAY[least(greatest(1000 * date_part('epoch', least(due_at, now())) - began_ms, 0), 2e9)]
    FROM unnest(chunks), coalesce(lease / 1000, (1000 * date_part('epoch', now()))::bigint) AS began_ms;
END $$;

-- Lets the next event of each key go, after taken chunks that headed their ordering groups have ended.
CREATE OR REPLACE FUNCTION pombo.advance_groups(q pombo.queues, chunks pombo.backlog[]) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    lowest bigint;
BEGIN
    IF q.ordered THEN
        WITH promoted AS (
            UPDATE pombo.backlog SET state = 'ready'
            WHERE ctid = ANY (ARRAY(
                SELECT (SELECT ctid FROM pombo.backlog b
                        WHERE b.ordering_key = head.ordering_key AND b.subscription = q.subscription
                          AND b.state <> 'scheduled' AND b.position > CASE
                              -- `retry_or_dead_letter` may have moved any other head behind the rest of its group.
                              WHEN q.webhook OR (head.state = 'leased' AND head.attempts = 1) THEN head.position ELSE 0 END
                        ORDER BY b.position LIMIT 1)
                FROM unnest(chunks) head WHERE head.state IN ('ready', 'leased', 'delayed')))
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

-- Its row of `usage` is the subscription's own. Customers' subscriptions, which are many, use that of the backend.
CREATE OR REPLACE FUNCTION pombo.count_usage(workspace_ text, subscription_ text, size bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.usage AS u (workspace, day, subscription, delivered)
    VALUES (workspace_, (now() AT TIME ZONE 'UTC')::date, coalesce(subscription_, pg_backend_pid()::text), size)
    ON CONFLICT (workspace, day, subscription) DO UPDATE SET delivered = u.delivered + size;
END $$;

-- Ends taken chunks as delivered.
CREATE OR REPLACE FUNCTION pombo.mark_delivered(q pombo.queues, chunks pombo.backlog[]) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    size integer := pombo.count_deliveries(chunks);
BEGIN
    IF size = 0 THEN
        RETURN q;
    END IF;
    PERFORM pombo.count_usage(q.workspace, CASE WHEN q.customer IS NULL THEN q.subscription END, size);
    q.depth := q.depth - size;
    q.completed := q.completed + size;
    RETURN pombo.advance_groups(q, chunks);
END $$;

-- Puts taken chunks back after a failed attempt, to be ready after a delay; or dead-letters those with no attempt left.
-- `own_delays` maps ids to seconds. With no delay at all the lease has run out, and may still be extended.
-- Each gets a row of its own, so that ready chunks never interleave and a lease can take them from the front.
-- A pull takes the front, so there a delivery that fails again goes to the end, or a few could fill every pull.
CREATE OR REPLACE FUNCTION pombo.retry_or_dead_letter(
    q pombo.queues, chunks pombo.backlog[], delay_seconds float8, error text, own_delays jsonb DEFAULT NULL
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    WITH failed AS (
        INSERT INTO pombo.backlog
            (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ordering_key, ids, envelope)
        SELECT CASE WHEN q.webhook OR attempts = 1 THEN position
                    ELSE q.last_position + row_number() OVER (ORDER BY position, id) END,
               queued_at, CASE WHEN delay > 0 THEN now() + make_interval(secs => delay) END,
               CASE WHEN delay IS NULL THEN lease END,
               CASE WHEN delay > 0 THEN 'delayed' ELSE 'ready' END::pombo.delivery_state,
               attempts, false, subscription, id, ordering_key, ARRAY[id], envelope
        FROM unnest(chunks), unnest(ids) id, coalesce((own_delays -> id)::float8, delay_seconds) AS delay
        WHERE (attempts >= q.max_attempts) IS NOT TRUE
        RETURNING position, due_at
    )
    SELECT least(q.next_due_at, min(due_at)), least(q.again_from, min(position) FILTER (WHERE due_at IS NULL)),
           greatest(q.last_position, max(position))
    INTO q.next_due_at, q.again_from, q.last_position FROM failed;
    RETURN pombo.dead_letter(q, ARRAY(SELECT chunk FROM unnest(chunks) chunk WHERE attempts >= q.max_attempts), error);
END $$;

-- Puts taken chunks back as ready, without the attempt that they have just used. The breaker decides when they go.
CREATE OR REPLACE FUNCTION pombo.retry_for_free(q pombo.queues, chunks pombo.backlog[]) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.backlog (position, queued_at, state, attempts, live, subscription, first_id, ordering_key, ids, envelope)
    SELECT position, queued_at, 'ready', attempts - 1, false, subscription, id, ordering_key, ARRAY[id], envelope
    FROM unnest(chunks), unnest(ids) id;
    q.again_from := least(q.again_from, (SELECT min(position) FROM unnest(chunks)));
    RETURN q;
END $$;

-- Returns the chunks that it ended, each as its lease and its ids; or null if the subscription is gone.
CREATE OR REPLACE FUNCTION pombo.ack(subscription_ text, ids_ text[], leases bigint[]) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[] := pombo.take(q.subscription, ids_, leases, only_leased => false);
BEGIN
    PERFORM pombo.log_lease_ends(chunks, NULL);
    PERFORM pombo.save_queue(pombo.mark_delivered(q, chunks));
    RETURN coalesce(json_agg(json_build_array(lease, array_to_string(ids, ' '))), '[]') FROM unnest(chunks)
           HAVING q.subscription IS NOT NULL;
END $$;

-- `ack` and then `lease`, in one commit.
CREATE OR REPLACE FUNCTION pombo.ack_then_lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8, token bigint,
    acked_ids text[], acked_leases bigint[],
    OUT acked_chunks json, OUT current_revision integer, OUT leased_chunks json, OUT event_ids text, OUT types bytea,
    OUT envelopes bytea, OUT next_due_seconds float8, OUT traces text
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    durability text := current_setting('synchronous_commit');
BEGIN
    acked_chunks := pombo.ack(subscription_, acked_ids, acked_leases);
    SELECT l.current_revision, l.leased_chunks, l.event_ids, l.types, l.envelopes, l.next_due_seconds, l.traces
    INTO current_revision, leased_chunks, event_ids, types, envelopes, next_due_seconds, traces
    FROM pombo.lease(subscription_, known_revision, most, ahead, seconds, token, false) l;
    -- A lease alone does not wait for the disk, but an ack must.
    durability := set_config('synchronous_commit', durability, true);
END $$;

-- Returns how many it acted on, or null if the subscription is gone.
CREATE OR REPLACE FUNCTION pombo.nack(subscription_ text, ids text[], leases bigint[], delay_seconds float8, reason text)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[] := pombo.take(q.subscription, ids, leases, only_leased => true);
BEGIN
    IF chunks IS NOT NULL THEN
        PERFORM pombo.log_lease_ends(ARRAY(SELECT chunk FROM unnest(chunks) chunk WHERE state = 'leased'), 'nacked', reason);
        PERFORM pombo.save_queue(pombo.retry_or_dead_letter(q, chunks, 
            delay_seconds, CASE WHEN reason IS NULL THEN 'lease_expired' ELSE 'nacked' END)), pombo.wake(q);
    END IF;
    RETURN pombo.count_deliveries(chunks) WHERE q.subscription IS NOT NULL;
END $$;

-- For attempts that were under way while their events were erased. A batch's members share one response.
CREATE OR REPLACE FUNCTION pombo.without_erased_responses(workspace_ text, ids_ text[], responses text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    erased text[] := ARRAY(SELECT pombo.erased_among(workspace_, ids_));
    response text;
BEGIN
    FOR response IN SELECT DISTINCT a.response FROM unnest(ids_, responses) AS a (id, response) WHERE id = ANY (erased) LOOP
        responses := array_replace(responses, response, NULL);
    END LOOP;
    RETURN responses;
END $$;

-- Logs the attempts of pushed deliveries, given in the order in which they ended, and applies their results.
-- A result whose lease has been superseded changes no delivery. Safe to repeat.
-- Returns the seconds until there is more to do, if the breaker then rests.
-- If all have succeeded, `errors` is null, and so are the arrays that only a failure needs.
CREATE OR REPLACE FUNCTION pombo.settle(
    subscription_ text, ids text[], leases bigint[], errors text[], delays_seconds float8[],
    times_ms bigint[], durations_ms integer[], statuses smallint[], responses text[],
    request_leads boolean[], blames boolean[], retry_afters_seconds float8[], retry float8[]
) RETURNS float8 LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[];
    result record;
    are_free boolean[];
    depth_before bigint := q.depth;
BEGIN
    IF errors IS NULL THEN
        chunks := pombo.take(subscription_, ids, leases, only_leased => true);
    END IF;
    -- The repeat of a call whose answer was lost.
    IF q.subscription IS NULL OR (chunks IS NULL AND EXISTS (
        SELECT FROM pombo.attempts a, unnest(a.ids, a.times_ms) AS logged (id, ms)
        WHERE a.tick = pombo.id_bucket(settle.ids[1]) AND a.subscription = subscription_
          AND a.error IS NOT DISTINCT FROM errors[1] AND logged.id = settle.ids[1] AND logged.ms = settle.times_ms[1]
    )) THEN
        RETURN NULL;
    END IF;

    IF errors IS NULL THEN
        q := pombo.mark_delivered(pombo.record_success(q), chunks);
    ELSE
        FOR result IN
            SELECT *, q.pause_after IS NOT NULL AND blames_event IS TRUE AS is_blamed
            FROM unnest(ids, errors, statuses, request_leads, blames, retry_afters_seconds)
                AS a (id, error, status, leads, blames_event, wait)
        LOOP
            IF result.error IS NULL THEN
                q := pombo.record_success(q);
            ELSIF result.leads IS NOT FALSE THEN
                q := pombo.record_failure(q, result.id, result.error, result.status, result.is_blamed, retry, result.wait);
            END IF;
            are_free := are_free || (result.error IS NOT NULL AND q.pause_after IS NOT NULL
                AND NOT result.is_blamed AND (q.failures >= 3 OR result.status = 410) IS TRUE);
        END LOOP;
        FOR result IN
            SELECT error, is_free, array_agg(id) AS members, array_agg(lease) AS tokens,
                   jsonb_object_agg(id, delay) FILTER (WHERE delay IS NOT NULL) AS delays
            FROM unnest(ids, leases, errors, delays_seconds, are_free) AS a (id, lease, error, delay, is_free)
            GROUP BY error, is_free
        LOOP
            chunks := pombo.take(subscription_, result.members, result.tokens, only_leased => true);
            q := CASE WHEN result.error IS NULL THEN pombo.mark_delivered(q, chunks)
                      WHEN result.is_free THEN pombo.retry_for_free(q, chunks)
                      ELSE pombo.retry_or_dead_letter(q, chunks, NULL, result.error, result.delays) END;
        END LOOP;
        IF pombo.breaker_is_open(q) AND q.unnoticed_dead = 0 THEN
            -- Or it would be visited when the probe's lease would have ended.
            q.next_due_at := least(pombo.first_due_at(q), q.pause_at);
        END IF;
    END IF;
    PERFORM pombo.save_queue(q);

    -- A delivery that has just ended was still there, and so is not erased.
    IF depth_before - q.depth < cardinality(ids) THEN
        responses := pombo.without_erased_responses(q.workspace, ids, responses);
    END IF;
    INSERT INTO pombo.attempts (tick, subscription, status, error, response, ids, times_ms, durations_ms)
    SELECT pombo.id_bucket(id) COLLATE "C", subscription_, status, error, response, array_agg(id), array_agg(ms),
           array_agg(duration)
    FROM unnest(ids, errors, times_ms, durations_ms, statuses, responses) AS a (id, error, ms, duration, status, response)
    GROUP BY 1, status, error, response;
    RETURN CASE WHEN pombo.rests_until(q) IS NOT NULL THEN pombo.seconds_until_due(q) END;
END $$;

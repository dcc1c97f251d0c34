-- Queueing, leasing and completing for many queues in one statement, for customers' subscriptions that each get little.
-- Only the store waits for these queues' locks, under its workspace's. The others skip one that is held, and so cannot deadlock.

-- Adds new events to unordered queues. `news` maps each subscription to the Unix time of its events, and their ids.
CREATE OR REPLACE FUNCTION pombo.scatter(news jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pulled text[];
BEGIN
    WITH queue AS (
        UPDATE pombo.queues
        SET last_position = last_position + jsonb_array_length(news -> subscription -> 1),
            depth = depth + jsonb_array_length(news -> subscription -> 1)
        WHERE subscription = ANY (ARRAY(SELECT jsonb_object_keys(news)))
        RETURNING subscription, webhook, last_position, to_timestamp((news -> subscription -> 0)::float8) AS since,
                  news -> subscription -> 1 AS ids
    ), added AS (
        INSERT INTO pombo.backlog (subscription, first_id, ids, position, queued_at, attempts, live, state)
        SELECT subscription, ids ->> 0, ARRAY[ids ->> 0], last_position, since, 0, true, 'ready'::pombo.delivery_state
        FROM queue WHERE jsonb_array_length(ids) = 1
        UNION ALL
        SELECT subscription, chunk[1], chunk, last_position - cardinality(members) + place, since, 0, true, 'ready'
        FROM (SELECT *, ARRAY(SELECT jsonb_array_elements_text(ids)) AS members FROM queue
              WHERE jsonb_array_length(ids) > 1 OFFSET 0) longer, pombo.chunks_of(members)
    )
    SELECT array_agg(subscription) INTO pulled FROM queue WHERE NOT webhook;
    PERFORM pg_notify('pombo_inbox', unnest(pulled));
END $$;

-- Leases all that is ready in those of these queues for which nothing else matters: they are pooled, healthy and no
-- deeper than `max_depth`, and have no timer due. It stops at about `most` deliveries. Each gets a row of its own.
-- A delivery comes with its subscription's stored settings. Any other queue that needs something has a row without
-- an id: `later` if it was locked or had no room, `worker` or `failing` if `lease` must serve it, and else when it is due.
CREATE OR REPLACE FUNCTION pombo.lease_many(
    workspace_ text, subscriptions text[], max_depth integer, most integer, seconds float8, token bigint
) RETURNS TABLE (
    subscription text, needs text, due_seconds float8, id text, count integer, waited_seconds float8, type bytea, envelope bytea,
    revision integer, customer text, spec text, headers bytea, secret bytea, previous_secret bytea, overlap float8,
    traceparent text
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
#variable_conflict use_column
DECLARE
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
    tenant text := pombo.tenant_text(workspace_);
    chosen text[];
    heavy text[];
    leased pombo.backlog[];
    ids_ text[];
BEGIN
    IF (SELECT disabled FROM pombo.workspaces w WHERE w.id = workspace_) THEN
        RETURN;
    END IF;
    SET LOCAL synchronous_commit = off;
    SELECT array_agg(subscription) FILTER (WHERE before < most) INTO chosen
    FROM (SELECT subscription, sum(depth) OVER (ROWS UNBOUNDED PRECEDING) - depth AS before FROM (
              SELECT subscription, depth FROM pombo.queues q
              WHERE subscription = ANY (subscriptions) AND pombo.may_have_work(q) AND pombo.is_simple(q, max_depth)
              FOR NO KEY UPDATE SKIP LOCKED) free) counted;
    -- A statement of its own, which sees what was committed before the locks were taken.
    chosen := ARRAY(SELECT unnest(chosen) EXCEPT SELECT subscription FROM pombo.filter_holds WHERE subscription = ANY (chosen));
    IF pombo.has_large_events(workspace_) THEN
        -- What is larger than any published event is left to a worker, which bounds its bytes.
        heavy := ARRAY(SELECT subscription FROM pombo.backlog b, pombo.large_among(workspace_, b.ids)
                       WHERE subscription = ANY (chosen) AND state = 'ready' AND bytes > 32768);
        chosen := ARRAY(SELECT unnest(chosen) EXCEPT SELECT unnest(heavy));
    END IF;

    RETURN QUERY
    SELECT subscription::text COLLATE "default",
           CASE WHEN pombo.may_have_work(q) IS NOT TRUE THEN NULL WHEN subscription = ANY (heavy) THEN 'worker'
                WHEN pombo.is_simple(q, max_depth) THEN 'later'
                WHEN failures > 0 THEN 'failing' ELSE 'worker' END,
           pombo.seconds_until_due(q), NULL::text, 0, 0::float8, NULL::bytea, NULL::bytea, revision,
           NULL::text, NULL::text, NULL::bytea, NULL::bytea, NULL::bytea, NULL::float8, NULL::text
    FROM pombo.queues q
    WHERE subscription = ANY (ARRAY(SELECT unnest(subscriptions) EXCEPT SELECT unnest(chosen)))
      AND NOT EXISTS (SELECT FROM pombo.filter_holds h WHERE h.subscription = q.subscription OFFSET 0);

    WITH gone AS (
        DELETE FROM pombo.backlog WHERE subscription = ANY (chosen) AND state = 'ready' RETURNING *
    ), split AS (
        INSERT INTO pombo.backlog AS b
            (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ids, envelope)
        SELECT position, queued_at, new.due_at, new.lease, new.state, new.attempts, new.live, subscription,
               member, ARRAY[member], envelope
        FROM (SELECT *, unnest(ids) AS member FROM gone) each_one, pombo.under_lease(attempts, live, token, deadline) new
        RETURNING b
    )
    SELECT array_agg(b), array_agg((b).first_id) INTO leased, ids_ FROM split;

    RETURN QUERY
    WITH counts AS MATERIALIZED (
        SELECT jsonb_object_agg(subscription, ARRAY[size, again]) AS of_queue FROM (
            SELECT subscription, count(*) AS size, count(*) FILTER (WHERE attempts > 1) AS again
            FROM unnest(leased) GROUP BY subscription) each_queue
    ), queue AS (
        UPDATE pombo.queues q
        SET attempts = attempts + coalesce(((SELECT of_queue FROM counts) -> subscription -> 0)::integer, 0),
            retries = retries + coalesce(((SELECT of_queue FROM counts) -> subscription -> 1)::integer, 0),
            ready_from = last_position + 1, again_from = last_position + 1, next_due_at = least(next_due_at, deadline)
        WHERE subscription = ANY (chosen)
        RETURNING subscription, revision, customer,
                  CASE WHEN scheduled > 0 OR next_due_at < deadline THEN pombo.seconds_until_due(q) END AS due_seconds
    ), events AS (
        SELECT DISTINCT ON (e.id) e.id, e.type, pombo.envelope_with(e, tenant) AS envelope, e.traceparent
        FROM pombo.events_between(workspace_, ids_, ids_) e
    )
    -- A full join is never a nested loop, which would compare every pair.
    SELECT q.subscription::text COLLATE "default", NULL::text, q.due_seconds,
           CASE WHEN coalesce(b.envelope, e.envelope) IS NOT NULL THEN b.first_id::text COLLATE "default" END,
           b.attempts, date_part('epoch', now() - b.queued_at),
           convert_to(coalesce(e.type, substring(b.envelope FROM '"type":"([^"]*)')), 'UTF8'),
           convert_to(coalesce(b.envelope, e.envelope), 'UTF8'), q.revision, q.customer::text COLLATE "default",
           s.spec::text, s.headers, s.secret, s.previous_secret, date_part('epoch', s.previous_secret_until - now()),
           e.traceparent::text COLLATE "default"
    FROM unnest(leased) b FULL JOIN events e ON e.id = b.first_id FULL JOIN queue q ON q.subscription = b.subscription
    LEFT JOIN LATERAL (SELECT * FROM pombo.subscriptions s WHERE s.id = q.subscription OFFSET 0) s ON true;
END $$;

CREATE OR REPLACE FUNCTION pombo.is_simple(q pombo.queues, max_depth integer) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT q.pooled AND q.failures = 0 AND q.depth <= max_depth AND (q.next_due_at <= now()) IS NOT TRUE
$$;

-- Completes and logs deliveries that `lease_many` leased, and that have succeeded. Returns the numbers of those that it
-- left alone: because their queue was locked; or for `settle`, because there is more to them. Safe to repeat.
CREATE OR REPLACE FUNCTION pombo.complete_many(
    workspace_ text, subscriptions text[], ids_ text[], leases bigint[],
    times_ms_ bigint[], durations_ms_ integer[], statuses smallint[], responses text[], OUT busy integer[], OUT others integer[]
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    are_healthy jsonb;
    sizes jsonb;
    total bigint;
BEGIN
    SELECT jsonb_object_agg(subscription, failures = 0) INTO are_healthy
    FROM (SELECT subscription, failures FROM pombo.queues WHERE subscription = ANY (subscriptions) FOR NO KEY UPDATE SKIP LOCKED) free;

    WITH result AS MATERIALIZED (
        SELECT a.*, (are_healthy -> a.subscription)::boolean AS is_healthy,
               (SELECT ctid FROM pombo.backlog b
                WHERE b.subscription = a.subscription AND b.first_id = a.id AND b.lease = a.lease
                  AND (are_healthy -> a.subscription)::boolean) AS address
        FROM unnest(subscriptions, ids_, leases, times_ms_, durations_ms_, statuses, responses)
            WITH ORDINALITY AS a (subscription, id, lease, ms, duration, status, response, number)
    ), gone AS (
        DELETE FROM pombo.backlog WHERE ctid = ANY (ARRAY(SELECT address FROM result WHERE address IS NOT NULL))
    ), logged AS (
        INSERT INTO pombo.attempts (tick, subscription, status, response, ids, times_ms, durations_ms)
        SELECT pombo.id_bucket(id), subscription, status, response, ARRAY[id], ARRAY[ms], ARRAY[duration]
        FROM result WHERE address IS NOT NULL
    )
    SELECT array_agg(number) FILTER (WHERE is_healthy IS NULL AND EXISTS (
               SELECT FROM pombo.queues q WHERE q.subscription = result.subscription OFFSET 0)),
           array_agg(number) FILTER (WHERE is_healthy IS NOT NULL AND address IS NULL), count(address),
           (SELECT jsonb_object_agg(subscription, size) FROM (
                SELECT subscription, count(*) AS size FROM result WHERE address IS NOT NULL GROUP BY subscription) each_queue)
    INTO busy, others, total, sizes FROM result;

    IF total > 0 THEN
        UPDATE pombo.queues
        SET depth = depth - (sizes -> subscription)::integer, completed = completed + (sizes -> subscription)::integer,
            last_success_at = now(),
            -- Or each would be visited when its lease would have ended.
            next_due_at = CASE WHEN depth + scheduled + unnoticed_dead > (sizes -> subscription)::integer THEN next_due_at END
        WHERE subscription = ANY (ARRAY(SELECT jsonb_object_keys(sizes)));
        PERFORM pombo.count_usage(workspace_, NULL, total);
    END IF;
END $$;

-- Releases deliveries that `lease_many` leased, and that nobody has started. Returns the queues that were locked.
CREATE OR REPLACE FUNCTION pombo.release_many(subscriptions text[], ids_ text[], leases bigint[]) RETURNS text[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    free text[] := ARRAY(SELECT subscription FROM pombo.queues WHERE subscription = ANY (subscriptions) FOR NO KEY UPDATE SKIP LOCKED);
BEGIN
    PERFORM pombo.release(subscription, array_agg(id), array_agg(lease))
    FROM unnest(subscriptions, ids_, leases) AS a (subscription, id, lease) WHERE subscription = ANY (free) GROUP BY subscription;
    RETURN ARRAY(SELECT subscription FROM pombo.queues WHERE subscription = ANY (subscriptions) AND subscription <> ALL (free));
END $$;

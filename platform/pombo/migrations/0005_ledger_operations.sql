-- Each operation is one statement for its caller, so a frozen process never sits on a queue's lock.

-- Stores events, given as columns of one line each, and queues their routes; unless the routes are stale or some
-- of the events exist: then it changes nothing, and says so. Returns the subscriptions whose offers it took.
CREATE FUNCTION pombo.store(
    workspace_ text, routed_under bigint, routes jsonb, offers jsonb,
    id_lines bytea, times_ms bytea, type_lines bytea, seats bytea, sources bytea,
    idempotency_keys bytea, ordering_keys bytea, deliver_ats bytea, payloads bytea, envelope_heads bytea,
    OUT stale boolean, OUT existing text[], OUT head_seq bigint, OUT leased text[], OUT token bigint
) LANGUAGE plpgsql AS $$
DECLARE
    ids_ text[] := pombo.lines(id_lines);
    types text[] := pombo.lines(type_lines);
    head pombo.heads;
    account integer;
    lowest text COLLATE "C";
    highest text COLLATE "C";
    route record;
    subscription_ text;
    q pombo.queues;
BEGIN
    -- Held to commit, so that a reader who has seen sequence n has seen everything before it.
    SELECT * INTO STRICT head FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    head_seq := head.last_seq;
    stale := head.routing_version <> routed_under;
    SELECT min(id COLLATE "C"), max(id COLLATE "C") INTO lowest, highest FROM unnest(ids_) id;
    IF lowest <= head.highest_id THEN
        SELECT array_agg(id) INTO existing FROM pombo.events
        WHERE account_id = workspace_ AND id BETWEEN lowest AND head.highest_id
          AND id = ANY (ARRAY(SELECT id FROM unnest(ids_) id WHERE id <= head.highest_id));
    END IF;
    IF stale OR existing IS NOT NULL OR lowest IS NULL THEN
        RETURN;
    END IF;
    SELECT number, CASE WHEN NOT disabled THEN offers END INTO account, offers FROM pombo.workspaces WHERE id = workspace_;

    INSERT INTO pombo.events
    SELECT seq, timestamptz 'epoch' + ms::bigint * interval '1 millisecond', account, id, workspace_, type, seat,
           source, idempotency_key, ordering_key, deliver_at, payload::json, envelope_head
    -- In a select list the columns stream side by side; in FROM, each would be copied to a store first.
    FROM (SELECT generate_series(head.last_seq + 1, head.last_seq + cardinality(ids_)), unnest(ids_),
                 unnest(pombo.lines(times_ms)), unnest(types), unnest(pombo.lines(seats)),
                 unnest(pombo.lines(sources)), unnest(pombo.lines(idempotency_keys)),
                 unnest(pombo.lines(ordering_keys)), unnest(pombo.lines(deliver_ats)),
                 unnest(pombo.lines(payloads)), unnest(pombo.lines(envelope_heads))
         ) AS e (seq, id, ms, type, seat, source, idempotency_key, ordering_key, deliver_at, payload, envelope_head);
    INSERT INTO pombo.event_types SELECT DISTINCT workspace_, unnest(types) ON CONFLICT DO NOTHING;
    head_seq := head.last_seq + cardinality(ids_);
    UPDATE pombo.heads SET last_seq = head_seq, highest_id = greatest(highest_id, highest) WHERE workspace = workspace_;

    token := extract(epoch FROM clock_timestamp()) * 1e6;
    FOR route IN
        SELECT * FROM jsonb_to_recordset(routes)
            AS r (subscriptions text[], ids text[], keys text[], dues timestamptz[], since timestamptz)
    LOOP
        IF route.keys IS NULL AND route.dues IS NULL THEN
            leased := leased || pombo.fan_out(route.subscriptions, route.ids, route.since, offers, token);
            CONTINUE;
        END IF;
        FOREACH subscription_ IN ARRAY route.subscriptions LOOP
            q := pombo.admit(pombo.open_queue(subscription_), route.ids, route.keys, route.dues, route.since, true);
            PERFORM pombo.save_queue(q);
            IF NOT q.webhook THEN
                PERFORM pombo.wake(q);
            END IF;
        END LOOP;
    END LOOP;
    PERFORM pg_notify('pombo_events', workspace_);
END $$;

-- Leases the oldest ready deliveries; for a webhook, a coin decides whether first attempts or the rest go first.
-- It takes `ahead` more than `most`, but no more than `most` retries. Nothing is leased when the caller's
-- revision, if given, is not the current one, which is null once the subscription is gone.
-- Each run comes back as its ids, their count of attempts, and how long they have waited.
CREATE FUNCTION pombo.lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8,
    OUT current_revision integer, OUT token bigint, OUT leased_runs json, OUT envelopes bytea,
    OUT next_due_seconds float8
) LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    opened pombo.queues := q;
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
    live_first boolean := CASE WHEN q.webhook THEN random() < 0.5 END;
    runs pombo.backlog[];
    lowest text;
    highest text;
BEGIN
    -- A lease that a crash of Postgres forgets is only a repeat, so it does not wait for the disk.
    SET LOCAL synchronous_commit = off;
    current_revision := q.revision;
    IF most < 1 OR q.paused IS NOT FALSE OR known_revision <> q.revision
       OR (SELECT disabled FROM pombo.workspaces WHERE id = q.workspace) THEN
        RETURN;
    END IF;
    IF q.next_due_at <= now() THEN
        q := pombo.release(q);
    END IF;

    token := extract(epoch FROM clock_timestamp()) * 1e6;
    WITH candidate AS MATERIALIZED (
        SELECT * FROM pombo.front(subscription_, true, q.ready_from, most + ahead, most + ahead)
        UNION ALL
        SELECT * FROM pombo.front(subscription_, false, q.again_from, most, most + ahead)
    ), placed AS (
        SELECT address,
               (most + ahead + size
                - sum(size) OVER (ORDER BY live <> live_first, position, first_id COLLATE "C"))::integer AS room
        FROM candidate
    ), gone AS (
        DELETE FROM pombo.backlog b USING placed WHERE b.ctid = address AND room > 0 RETURNING b.*, room
    ), split AS (
        INSERT INTO pombo.backlog AS b
        SELECT position, queued_at, part.due_at, part.lease, part.state, part.attempts, part.live, subscription,
               part.ids[1], ordering_key, part.ids, envelope
        FROM gone, LATERAL (VALUES (deadline, token, 'leased', attempts + 1, false, ids[:room]),
                                   (NULL, NULL, state, attempts, live, ids[room + 1:])
                   ) AS part (due_at, lease, state, attempts, live, ids)
        WHERE cardinality(part.ids) > 0
        RETURNING b AS run, b.*
    )
    SELECT array_agg(run),
           json_agg(json_build_array(array_to_string(ids, ' '), attempts, date_part('epoch', now() - queued_at))
                    ORDER BY position, first_id),
           min(first_id), max(ids[cardinality(ids)]),
           q.attempts + coalesce(sum(cardinality(ids)), 0),
           q.retries + coalesce(sum(cardinality(ids)) FILTER (WHERE attempts > 1), 0),
           coalesce((SELECT min(position) FROM candidate WHERE live), q.last_position + 1),
           coalesce((SELECT min(position) FROM candidate WHERE NOT live), q.last_position + 1)
    INTO runs, leased_runs, lowest, highest, q.attempts, q.retries, q.ready_from, q.again_from
    FROM split WHERE state = 'leased';

    IF runs IS NOT NULL THEN
        q.next_due_at := least(q.next_due_at, deadline);
        -- One a line. A run's range of ids may hold events that are not in it, which the caller ignores.
        SELECT convert_to(string_agg(coalesce(run.envelope, stored.envelope), E'\n'), 'UTF8') INTO envelopes
        FROM unnest(runs) run LEFT JOIN LATERAL (
            SELECT pombo.envelope(e) FROM pombo.events e
            WHERE run.envelope IS NULL AND account_id = q.workspace AND id BETWEEN lowest AND highest
              AND id BETWEEN run.first_id AND run.ids[cardinality(run.ids)]
            OFFSET 0) stored ON true;
    END IF;
    IF q IS DISTINCT FROM opened THEN
        PERFORM pombo.save_queue(q);
    END IF;
    next_due_seconds := extract(epoch FROM q.next_due_at - clock_timestamp());
END $$;

-- Puts back first attempts that were leased ahead and never started, as if they had not been leased.
CREATE FUNCTION pombo.give_back(subscription_ text, ids_ text[], leases bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[] := pombo.withdraw(q.subscription, ids_, leases, only_leased => true);
BEGIN
    INSERT INTO pombo.backlog
    SELECT position, queued_at, NULL, NULL, 'ready', attempts - 1, false, subscription, first_id, ordering_key, ids, envelope
    FROM unnest(runs);
    q.attempts := q.attempts - pombo.size_of(runs);
    q.again_from := least(q.again_from, (SELECT min(position) FROM unnest(runs)));
    PERFORM pombo.save_queue(q), pombo.wake(q);
END $$;

-- Returns the runs that it ended, each as its lease and its ids; or null if the subscription is gone.
CREATE FUNCTION pombo.ack(subscription_ text, ids_ text[], leases bigint[]) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[] := pombo.withdraw(q.subscription, ids_, leases, only_leased => false);
BEGIN
    PERFORM pombo.log_leases(runs, NULL);
    PERFORM pombo.save_queue(pombo.complete(q, runs));
    RETURN coalesce(json_agg(json_build_array(lease, array_to_string(ids, ' '))), '[]') FROM unnest(runs)
           HAVING q.subscription IS NOT NULL;
END $$;

-- This and the next return how many they acted on, or null if the subscription is gone.
CREATE FUNCTION pombo.nack(subscription_ text, ids text[], leases bigint[], delay_seconds float8)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[] := pombo.withdraw(q.subscription, ids, leases, only_leased => true);
BEGIN
    IF runs IS NOT NULL THEN
        PERFORM pombo.log_leases(ARRAY(SELECT run FROM unnest(runs) run WHERE state = 'leased'), 'nacked');
        PERFORM pombo.save_queue(pombo.fail(q, runs, delay_seconds, 'lease_expired')), pombo.wake(q);
    END IF;
    RETURN pombo.size_of(runs) WHERE q.subscription IS NOT NULL;
END $$;

CREATE FUNCTION pombo.extend(subscription_ text, ids_ text[], leases bigint[], seconds float8)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[] := pombo.withdraw(q.subscription, ids_, leases, only_leased => true);
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
BEGIN
    INSERT INTO pombo.backlog
    SELECT position, queued_at, deadline, lease, 'leased', attempts, false, subscription, first_id, ordering_key, ids, envelope
    FROM unnest(runs);
    q.next_due_at := least(q.next_due_at, deadline);
    PERFORM pombo.save_queue(q);
    RETURN pombo.size_of(runs) WHERE q.subscription IS NOT NULL;
END $$;

-- Logs webhook attempts and applies their results. A result whose lease has been superseded is only logged.
CREATE FUNCTION pombo.settle(
    subscription_ text, ids text[], leases bigint[], errors text[], delays_seconds float8[],
    times_ms bigint[], durations_ms integer[], statuses smallint[], responses text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    outcome record;
    runs pombo.backlog[];
BEGIN
    IF q.subscription IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO pombo.attempts (tick, subscription, status, error, response, ids, times_ms, durations_ms)
    SELECT pombo.tick(id) COLLATE "C", subscription_, status, error, response, array_agg(id), array_agg(ms),
           array_agg(duration)
    FROM unnest(ids, errors, times_ms, durations_ms, statuses, responses) AS a (id, error, ms, duration, status, response)
    GROUP BY 1, status, error, response;

    FOR outcome IN
        SELECT error, delay, array_agg(id) AS members, array_agg(lease) AS tokens
        FROM unnest(ids, leases, errors, delays_seconds) AS a (id, lease, error, delay) GROUP BY error, delay
    LOOP
        runs := pombo.withdraw(subscription_, outcome.members, outcome.tokens, only_leased => true);
        q := CASE WHEN outcome.error IS NULL THEN pombo.complete(q, runs)
                  ELSE pombo.fail(q, runs, outcome.delay, outcome.error) END;
    END LOOP;
    PERFORM pombo.save_queue(q);
END $$;

CREATE FUNCTION pombo.release_due(subscription_ text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.release(pombo.open_queue(subscription_));
BEGIN
    PERFORM pombo.save_queue(q), pombo.wake(q);
END $$;

-- Moves the oldest matching dead letters back to the queue, and returns how many.
CREATE FUNCTION pombo.replay(subscription_ text, only_id text, since timestamptz, until timestamptz, most integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    taken integer;
    ids_ text[];
    keys text[];
    envelopes text[];
BEGIN
    WITH gone AS (
        DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM pombo.dead_letters WHERE event_id = only_id AND subscription = q.subscription
            UNION ALL
            (SELECT ctid FROM pombo.dead_letters
             WHERE only_id IS NULL AND subscription = q.subscription AND dead_at >= since AND dead_at < until
             ORDER BY dead_at, number LIMIT most)))
        RETURNING *
    ), checked AS (
        -- Each tick is read once: `run_of` would cross all of its earlier rows for every letter.
        SELECT *, event_id NOT IN (SELECT unnest(ARRAY(
            SELECT id FROM (SELECT DISTINCT pombo.tick(event_id) AS tick FROM gone) ticks, LATERAL (
                SELECT unnest(ids) AS id FROM pombo.backlog
                WHERE subscription = q.subscription AND first_id BETWEEN tick AND tick || '~') pending))) AS absent
        FROM gone
    )
    SELECT count(*), array_agg(event_id ORDER BY number) FILTER (WHERE absent),
           array_agg(ordering_key ORDER BY number) FILTER (WHERE absent),
           array_agg(envelope ORDER BY number) FILTER (WHERE absent)
    INTO taken, ids_, keys, envelopes FROM checked;

    q.dead_letters := q.dead_letters - taken;
    IF ids_ IS NOT NULL THEN
        q := pombo.enqueue(q, ids_, keys, envelopes, now(), false);
    END IF;
    PERFORM pombo.save_queue(q), pombo.wake(q);
    RETURN taken;
END $$;

-- Queues a rewind's next events, but for those still pending, and moves its cursor; null ends it. Does nothing
-- if someone else has moved the cursor.
CREATE FUNCTION pombo.rewind_step(
    rewind bigint, subscription_ text, from_id text, to_id text, ids_ text[], keys text[], dues timestamptz[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    UPDATE pombo.rewinds SET after_id = coalesce(to_id, after_id) WHERE id = rewind AND after_id = from_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    DELETE FROM pombo.rewinds WHERE id = rewind AND to_id IS NULL;
    -- Retention detaches a partition only after every transaction that holds this lock, and then looks for us.
    LOCK pombo.events IN ACCESS SHARE MODE;

    SELECT array_agg(id ORDER BY n), array_agg(key ORDER BY n), array_agg(due ORDER BY n) INTO ids_, keys, dues
    FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n)
    WHERE id >= (SELECT horizon FROM pombo.policy)
      -- Hashed, where a join planned for few rows would be a nested loop.
      AND id NOT IN (SELECT unnest(ARRAY(
          SELECT unnest(ids) FROM pombo.backlog
          WHERE subscription = subscription_
            AND first_id BETWEEN pombo.tick(from_id) AND (SELECT max(id COLLATE "C") FROM unnest(ids_) id))));
    PERFORM pombo.save_queue(pombo.admit(q, ids_, keys, dues, now(), false)), pombo.wake(q);
END $$;

-- Buries some deliveries whose events have expired, and drops some dead letters that died before the given time.
-- Returns whether there may be more of either.
CREATE FUNCTION pombo.expire(subscription_ text, dead_before timestamptz) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[];
    dropped integer;
BEGIN
    DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM pombo.dead_letters WHERE subscription = q.subscription AND dead_at < dead_before
        ORDER BY dead_at LIMIT 5000));
    GET DIAGNOSTICS dropped = ROW_COUNT;
    q.dead_letters := q.dead_letters - dropped;

    WITH gone AS (
        DELETE FROM pombo.backlog b WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM pombo.backlog
            WHERE subscription = q.subscription AND first_id < (SELECT horizon FROM pombo.policy) AND envelope IS NULL
            ORDER BY first_id LIMIT 100))
        RETURNING b
    )
    SELECT array_agg(b) INTO runs FROM gone;
    PERFORM pombo.save_queue(pombo.bury(q, runs, 'expired'));
    RETURN dropped > 0 OR runs IS NOT NULL;
END $$;

-- A queue swings between empty and huge faster than statistics follow, so each statement is planned once, and
-- always on the index that gives its order.
DO $$
DECLARE
    operation text;
BEGIN
    FOREACH operation IN ARRAY '{store,lease,give_back,ack,nack,extend,settle,release_due,replay,rewind_step,expire}'::text[] LOOP
        EXECUTE format('ALTER FUNCTION pombo.%I SET plan_cache_mode = force_generic_plan SET jit = off'
                       ' SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off', operation);
    END LOOP;
END $$;

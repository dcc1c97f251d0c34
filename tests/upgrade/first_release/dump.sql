-- Dumped from database version 15.18
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA pombo;

CREATE TYPE pombo.delivery_state AS ENUM (
    'scheduled',
    'waiting',
    'ready',
    'leased',
    'delayed'
);

CREATE FUNCTION pombo.ack(subscription_ text, ids_ text[], leases bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    runs pombo.backlog[] := pombo.withdraw(q.subscription, ids_, leases, only_leased => false);
BEGIN
    PERFORM pombo.log_leases(runs, NULL);
    PERFORM pombo.save_queue(pombo.complete(q, runs));
    RETURN coalesce(json_agg(json_build_array(lease, array_to_string(ids, ' '))), '[]') FROM unnest(runs)
           HAVING q.subscription IS NOT NULL;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE pombo.queues (
    subscription text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    webhook boolean NOT NULL,
    ordered boolean NOT NULL,
    max_attempts integer,
    paused boolean DEFAULT false NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    last_position bigint DEFAULT 0 NOT NULL,
    ready_from bigint DEFAULT 0 NOT NULL,
    again_from bigint DEFAULT 0 NOT NULL,
    next_due_at timestamp with time zone,
    depth bigint DEFAULT 0 NOT NULL,
    scheduled bigint DEFAULT 0 NOT NULL,
    completed bigint DEFAULT 0 NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    retries bigint DEFAULT 0 NOT NULL,
    dlq_inflow bigint DEFAULT 0 NOT NULL,
    dead_letters bigint DEFAULT 0 NOT NULL,
    CONSTRAINT queues_dead_letters_check CHECK ((dead_letters >= 0)),
    CONSTRAINT queues_depth_check CHECK ((depth >= 0)),
    CONSTRAINT queues_scheduled_check CHECK ((scheduled >= 0))
)
WITH (fillfactor='30');

CREATE FUNCTION pombo.admit(q pombo.queues, ids_ text[], keys text[], dues timestamp with time zone[], since timestamp with time zone, live_ boolean) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE pombo.backlog (
    "position" bigint NOT NULL,
    queued_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    lease bigint,
    state pombo.delivery_state NOT NULL,
    attempts integer NOT NULL,
    live boolean NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    first_id text NOT NULL COLLATE pg_catalog."C",
    ordering_key text COLLATE pg_catalog."C",
    ids text[] NOT NULL COLLATE pg_catalog."C",
    envelope text,
    CONSTRAINT backlog_check CHECK ((first_id = ids[1])),
    CONSTRAINT backlog_check1 CHECK (((due_at IS NULL) = (state = ANY (ARRAY['waiting'::pombo.delivery_state, 'ready'::pombo.delivery_state])))),
    CONSTRAINT backlog_check2 CHECK (((cardinality(ids) = 1) OR ((ordering_key IS NULL) AND (envelope IS NULL))))
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='20000', vacuum_truncate='false');

CREATE FUNCTION pombo.advance_lines(q pombo.queues, runs pombo.backlog[]) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE pombo.provider_receipts (
    digest bytea NOT NULL,
    workspace text NOT NULL COLLATE pg_catalog."C",
    seat text,
    event_id text COLLATE pg_catalog."C",
    message_unsent boolean NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE FUNCTION pombo.apply_provider_event(provider_ text, identity_ text, digest_ bytea, type_ text, data_ json, state_ text, at_ms bigint, has_message boolean, OUT outcome text, OUT receipt pombo.provider_receipts) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$ -- a plan made while the tables were small is kept
DECLARE
    channel pombo.channels;
    event_id_ text;
BEGIN
    -- Held to commit, so that two processors take turns, and nothing lands after a delete has answered.
    SELECT * INTO channel FROM pombo.channels WHERE provider = provider_ AND identity = identity_ FOR UPDATE;

    -- A message that is owed is owed also if its channel has gone since.
    SELECT * INTO receipt FROM pombo.provider_receipts
    WHERE digest = digest_ AND (workspace = channel.workspace OR message_unsent)
    ORDER BY message_unsent DESC LIMIT 1;
    outcome := CASE WHEN FOUND THEN 'duplicate' WHEN channel.workspace IS NULL THEN 'dropped' END;
    IF outcome IS NOT NULL THEN
        RETURN;
    END IF;

    outcome := CASE WHEN at_ms < channel.status_at_ms OR state_ = channel.state THEN 'ignored' ELSE 'recorded' END;
    IF state_ IS NOT NULL AND (at_ms < channel.status_at_ms) IS NOT TRUE THEN
        UPDATE pombo.channels SET state = state_, status_at_ms = coalesce(at_ms, status_at_ms)
        WHERE provider = provider_ AND identity = identity_;
        SELECT to_json(payload) INTO data_
        FROM (VALUES (provider_, identity_, state_, channel.state)) payload (provider, identity, state, previous_state);
    END IF;
    IF outcome = 'recorded' THEN
        event_id_ := pombo.emit(channel.workspace, type_, data_, 'workers', channel.seat, NULL);
        PERFORM pg_notify('pombo_outbox', '');
    END IF;
    INSERT INTO pombo.provider_receipts (digest, workspace, seat, event_id, message_unsent)
    VALUES (digest_, channel.workspace, channel.seat, event_id_, has_message)
    RETURNING * INTO receipt;
END $$;

CREATE FUNCTION pombo.bury(q pombo.queues, runs pombo.backlog[], error text) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.claim_keys(workspace_ text, keys text[], ids text[], kept_for interval, recording boolean DEFAULT false) RETURNS TABLE(taken_key text, first_id text, stored boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    claimed integer;
BEGIN
    IF NOT recording THEN
        -- Someone's open transaction may hold a key for long, and waiting for it takes one of the API's connections.
        SET LOCAL lock_timeout = '1s';
        -- Most keys are new, and ON CONFLICT would search the index twice for each.
        BEGIN
            INSERT INTO pombo.idempotency_keys (account_number, key, event_id, recorded)
            SELECT account, key, id, false FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C";
            RETURN;
        EXCEPTION WHEN unique_violation THEN
        END;
    END IF;
    INSERT INTO pombo.idempotency_keys AS held (account_number, key, event_id, recorded)
    SELECT account, key, id, recording FROM unnest(keys, ids) AS claim (key, id) ORDER BY key COLLATE "C"
    ON CONFLICT (account_number, key) DO UPDATE
    SET event_id = excluded.event_id, recorded = recording, claimed_at = now()
    WHERE held.claimed_at < now() - kept_for;
    GET DIAGNOSTICS claimed = ROW_COUNT;
    IF claimed = cardinality(keys) THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT claim.key, held.event_id::text COLLATE "default",
           held.recorded OR held.event_id < (SELECT horizon FROM pombo.policy)
           OR EXISTS (SELECT FROM pombo.events e WHERE e.account_id = workspace_ AND e.id = held.event_id OFFSET 0)
    FROM unnest(keys, ids) AS claim (key, id),
         LATERAL (SELECT event_id, recorded FROM pombo.idempotency_keys k
                  WHERE k.account_number = account AND k.key = claim.key OFFSET 0) held
    WHERE held.event_id <> claim.id;
END $$;

CREATE FUNCTION pombo.complete(q pombo.queues, runs pombo.backlog[]) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.emit(workspace_ text, type_ text, data_ json, source_ text, seat_ text, key text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    id_ text := pombo.new_ulid();
    first record;
BEGIN
    IF key IS NOT NULL THEN
        SELECT * INTO first
        FROM pombo.claim_keys(workspace_, ARRAY[key], ARRAY[id_], (SELECT idempotency_window FROM pombo.policy), true);
        IF first.stored THEN
            RETURN first.first_id;
        END IF;
        id_ := coalesce(first.first_id, id_);
    END IF;
    INSERT INTO pombo.outbox (workspace, id, type, source, seat, idempotency_key, data)
    VALUES (workspace_, id_, type_, source_, seat_, key, data_);
    RETURN id_;
END $$;

CREATE FUNCTION pombo.enqueue(q pombo.queues, ids_ text[], keys text[], envelopes text[], since timestamp with time zone, live_ boolean) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE pombo.events (
    seq bigint NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    account_number integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    seat_id text COLLATE pg_catalog."C",
    source text NOT NULL,
    idempotency_key text,
    ordering_key text,
    deliver_at text,
    payload json NOT NULL,
    head text NOT NULL
)
PARTITION BY RANGE (id);

CREATE FUNCTION pombo.envelope(e pombo.events) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT e.head || e.payload::text || '}'
$$;

CREATE FUNCTION pombo.expire(subscription_ text, dead_before timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.extend(subscription_ text, ids_ text[], leases bigint[], seconds double precision) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.fail(q pombo.queues, runs pombo.backlog[], delay_seconds double precision, error text) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.fan_out(subscriptions text[], ids_ text[], since timestamp with time zone, offers jsonb, token bigint) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.front(subscription_ text, live_ boolean, from_position bigint, most_runs integer, most integer) RETURNS TABLE(address tid, live boolean, "position" bigint, first_id text, size integer)
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.give_back(subscription_ text, ids_ text[], leases bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.is_disabled(workspace text) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT disabled FROM pombo.workspaces WHERE id = workspace
$$;

CREATE FUNCTION pombo.lease(subscription_ text, known_revision integer, most integer, ahead integer, seconds double precision, OUT current_revision integer, OUT token bigint, OUT leased_runs json, OUT envelopes bytea, OUT next_due_seconds double precision) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.lines(bytea) RETURNS text[]
    LANGUAGE sql STABLE
    AS $_$
    SELECT string_to_array(convert_from($1, 'UTF8') COLLATE "C", E'\n', '')
$_$;

CREATE FUNCTION pombo.log_leases(runs pombo.backlog[], error_ text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO pombo.attempts (tick, subscription, error, ids, times_ms, durations_ms)
    SELECT pombo.tick(first_id), subscription, error_, ids, ARRAY[began_ms],
           ARRAY[least(greatest(1000 * date_part('epoch', least(due_at, now())) - began_ms, 0), 2e9)]
    FROM unnest(runs), coalesce(lease / 1000, (1000 * date_part('epoch', now()))::bigint) AS began_ms;
END $$;

CREATE FUNCTION pombo.nack(subscription_ text, ids text[], leases bigint[], delay_seconds double precision) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.nesting_depth(data json) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(max(depth), 0)::integer FROM (
        SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY n) AS depth
        FROM string_to_table(regexp_replace(data::text, '"(?:[^"\\]|\\.)*"|[^][{}"]+', '', 'g'), NULL)
            WITH ORDINALITY AS token (bracket, n)) walk
$$;

CREATE FUNCTION pombo.new_ulid() RETURNS text
    LANGUAGE sql
    AS $$
    SELECT string_agg(substr('0123456789ABCDEFGHJKMNPQRSTVWXYZ', substring(bits FROM 5 * i + 1 FOR 5)::integer + 1, 1), '' ORDER BY i)
    FROM (SELECT (us / 1000)::bit(50) || (us % 1000)::bit(10) || ('x' || md5(gen_random_uuid()::text))::bit(70) AS bits
          FROM (SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS us) clock) ulid,
         generate_series(0, 25) i
$$;

CREATE FUNCTION pombo.newest_events(workspace_ text, pattern text, seat text, from_id text, before_id text, most integer) RETURNS TABLE(ulid text, envelope bytea)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    lowest text := greatest(from_id, (SELECT horizon FROM pombo.policy));
    first_type text := rtrim(pattern, '*');
    last_type text := replace(pattern, '*', '~');
    page text[];
BEGIN
    IF seat IS NOT NULL THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE seat_id || ' ' || e.type = seat || ' ' || t.type AND seat_id IS NOT NULL
                  AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSIF pattern <> '*' THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE e.type = t.type AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSE
        page := ARRAY(SELECT id FROM pombo.events WHERE account_id = workspace_ AND id >= lowest AND id < before_id
                      ORDER BY id DESC LIMIT most);
    END IF;
    RETURN QUERY
    SELECT listed, (SELECT convert_to(pombo.envelope(e), 'UTF8') FROM pombo.events e
                    WHERE account_id = workspace_ AND id = listed)
    FROM unnest(page) listed;
END $$;

CREATE FUNCTION pombo.offered_until(q pombo.queues, offers jsonb) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN NOT q.paused AND (offers -> q.subscription -> 0)::integer = q.revision
                THEN now() + make_interval(secs => (offers -> q.subscription -> 1)::float8) END
$$;

CREATE FUNCTION pombo.open_queue(subscription_ text) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
DECLARE
    q pombo.queues;
BEGIN
    SELECT * INTO q FROM pombo.queues WHERE subscription = subscription_ FOR NO KEY UPDATE;
    RETURN q;
END $$;

CREATE FUNCTION pombo.record_event(workspace text, type text, data json, source text, seat text DEFAULT NULL::text, idempotency_key text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    is_disabled boolean := pombo.is_disabled(workspace);
    control constant text := '[\u0001-\u001f\u007f-\u009f]';
    problem text := CASE
        WHEN is_disabled IS NULL THEN 'not_found: no workspace has this id'
        WHEN is_disabled THEN 'events_disabled: the workspace is disabled'
        WHEN (octet_length(type) <= 128 AND type COLLATE "C" ~ '^[a-z0-9_-]+(\.[a-z0-9_-]+)*$') IS NOT TRUE
            THEN 'invalid_type: type must be words of a-z, 0-9, _ and - joined by single dots, at most 128 bytes'
        WHEN data IS NULL THEN 'data_required: data is required; pass the JSON null for none'
        WHEN octet_length(data::text) > 16384 THEN 'payload_too_large: data must be at most 16384 bytes'
        WHEN pombo.nesting_depth(data) > 64 THEN 'invalid_event: data must be nested at most 64 deep'
        WHEN (char_length(source) BETWEEN 1 AND 128 AND source !~ control) IS NOT TRUE
            THEN 'invalid_event: source must be 1 to 128 characters, without control characters'
        WHEN seat COLLATE "C" !~ '^[A-Za-z0-9_.:-]{1,128}$'
            THEN 'invalid_event: seat must be 1 to 128 of A-Z, a-z, 0-9, _, ., : and -'
        WHEN octet_length(idempotency_key) NOT BETWEEN 1 AND 256 OR idempotency_key ~ control
            THEN 'invalid_idempotency_key: idempotency_key must be 1 to 256 bytes, without control characters'
    END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    RETURN 'evt_' || pombo.emit(workspace, type, data, source, seat, idempotency_key);
END $_$;

CREATE FUNCTION pombo.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;

CREATE FUNCTION pombo.release(q pombo.queues) RETURNS pombo.queues
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION pombo.release_due(subscription_ text) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    q pombo.queues := pombo.release(pombo.open_queue(subscription_));
BEGIN
    PERFORM pombo.save_queue(q), pombo.wake(q);
END $$;

CREATE FUNCTION pombo.replay(subscription_ text, only_id text, since timestamp with time zone, until timestamp with time zone, most integer) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.rewind_step(rewind bigint, subscription_ text, from_id text, to_id text, ids_ text[], keys text[], dues timestamp with time zone[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.run_of(subscription_ text, id text) RETURNS SETOF pombo.backlog
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM pombo.backlog
    WHERE subscription = subscription_ AND first_id BETWEEN pombo.tick(id) AND id AND id = ANY (ids) LIMIT 1
$$;

CREATE FUNCTION pombo.runs_of(ids_ text[]) RETURNS TABLE(run text[], place bigint)
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT array_agg(id ORDER BY id COLLATE "C"), min(n)
    FROM unnest(ids_) WITH ORDINALITY AS item (id, n) GROUP BY (n - 1) / 100, pombo.tick(id) COLLATE "C"
$$;

CREATE FUNCTION pombo.save_queue(q pombo.queues) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE pombo.queues
    SET last_position = q.last_position, ready_from = q.ready_from, again_from = q.again_from,
        next_due_at = q.next_due_at, depth = q.depth, scheduled = q.scheduled, completed = q.completed, attempts = q.attempts,
        retries = q.retries, dlq_inflow = q.dlq_inflow, dead_letters = q.dead_letters
    WHERE subscription = q.subscription;
END $$;

CREATE FUNCTION pombo.settle(subscription_ text, ids text[], leases bigint[], errors text[], delays_seconds double precision[], times_ms bigint[], durations_ms integer[], statuses smallint[], responses text[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.size_of(runs pombo.backlog[]) RETURNS integer
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN (SELECT coalesce(sum(cardinality(ids)), 0) FROM unnest(runs));
END $$;

CREATE FUNCTION pombo.stamp_commit() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    UPDATE pombo.outbox SET recorded_at = clock_timestamp() WHERE number = NEW.number;
    RETURN NULL;
END $$;

CREATE FUNCTION pombo.store(workspace_ text, routed_under bigint, routes jsonb, offers jsonb, id_lines bytea, times_ms bytea, type_lines bytea, seats bytea, sources bytea, idempotency_keys bytea, ordering_keys bytea, deliver_ats bytea, payloads bytea, envelope_heads bytea, OUT stale boolean, OUT existing text[], OUT head_seq bigint, OUT leased text[], OUT token bigint) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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

CREATE FUNCTION pombo.tick(id text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT left(id, 9) $$;

CREATE FUNCTION pombo.wake(q pombo.queues) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_notify(CASE WHEN q.webhook THEN 'pombo_webhooks' ELSE 'pombo_inbox' END, q.subscription)
$$;

CREATE FUNCTION pombo.withdraw(subscription_ text, ids_ text[], leases bigint[], only_leased boolean) RETURNS pombo.backlog[]
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE pombo._yoyo_log (
    id character varying(36) NOT NULL,
    migration_hash character varying(64),
    migration_id character varying(255),
    operation character varying(10),
    username character varying(255),
    hostname character varying(255),
    comment character varying(255),
    created_at_utc timestamp without time zone
);

CREATE TABLE pombo._yoyo_migration (
    migration_hash character varying(64) NOT NULL,
    migration_id character varying(255),
    applied_at_utc timestamp without time zone
);

CREATE TABLE pombo._yoyo_version (
    version integer NOT NULL,
    installed_at_utc timestamp without time zone
);

CREATE TABLE pombo.activity (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    key_id text NOT NULL,
    method text NOT NULL,
    route text NOT NULL,
    status smallint NOT NULL,
    duration_ms real NOT NULL
)
PARTITION BY RANGE (id);

CREATE TABLE pombo.activity_20251122 (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    key_id text NOT NULL,
    method text NOT NULL,
    route text NOT NULL,
    status smallint NOT NULL,
    duration_ms real NOT NULL
);

CREATE TABLE pombo.attempts (
    logged_at timestamp with time zone DEFAULT now() NOT NULL,
    status smallint,
    tick text NOT NULL COLLATE pg_catalog."C",
    subscription text NOT NULL COLLATE pg_catalog."C",
    error text,
    response text,
    ids text[] NOT NULL COLLATE pg_catalog."C",
    times_ms bigint[] NOT NULL,
    durations_ms integer[] NOT NULL
)
PARTITION BY RANGE (logged_at);

CREATE TABLE pombo.attempts_20251122 (
    logged_at timestamp with time zone DEFAULT now() NOT NULL,
    status smallint,
    tick text NOT NULL COLLATE pg_catalog."C",
    subscription text NOT NULL COLLATE pg_catalog."C",
    error text,
    response text,
    ids text[] NOT NULL COLLATE pg_catalog."C",
    times_ms bigint[] NOT NULL,
    durations_ms integer[] NOT NULL
);

CREATE TABLE pombo.channels (
    provider text NOT NULL COLLATE pg_catalog."C",
    identity text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    seat text,
    state text,
    status_at_ms bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE pombo.dead_letters (
    dead_at timestamp with time zone NOT NULL,
    number bigint NOT NULL,
    attempts integer NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    last_error text NOT NULL,
    ordering_key text,
    envelope text NOT NULL
);

ALTER TABLE pombo.dead_letters ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pombo.dead_letters_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE pombo.dead_outbox (
    dead_at timestamp with time zone NOT NULL,
    number bigint NOT NULL,
    attempts integer NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    last_error text NOT NULL,
    ordering_key text,
    envelope text NOT NULL,
    workspace text NOT NULL
);

CREATE TABLE pombo.discarded (
    subscription text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE pombo.event_types (
    workspace text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE pombo.events_20251122 (
    seq bigint NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    account_number integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    seat_id text COLLATE pg_catalog."C",
    source text NOT NULL,
    idempotency_key text,
    ordering_key text,
    deliver_at text,
    payload json NOT NULL,
    head text NOT NULL
);

CREATE TABLE pombo.heads (
    workspace text NOT NULL COLLATE pg_catalog."C",
    last_seq bigint DEFAULT 0 NOT NULL,
    announced_seq bigint DEFAULT 0 NOT NULL,
    highest_id text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    routing_version bigint DEFAULT 0 NOT NULL,
    completed bigint DEFAULT 0 NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    retries bigint DEFAULT 0 NOT NULL,
    dlq_inflow bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE pombo.idempotency_keys (
    claimed_at timestamp with time zone DEFAULT now() NOT NULL,
    account_number integer NOT NULL,
    recorded boolean NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE pombo.keys (
    id text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    kind text NOT NULL,
    workspace text COLLATE pg_catalog."C",
    application text,
    permissions text[] NOT NULL,
    origins text[] NOT NULL,
    rate integer,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    CONSTRAINT keys_check CHECK (((kind = 'operator'::text) = (workspace IS NULL))),
    CONSTRAINT keys_kind_check CHECK ((kind = ANY (ARRAY['secret'::text, 'publishable'::text, 'operator'::text]))),
    CONSTRAINT keys_rate_check CHECK ((rate >= 0))
);

CREATE TABLE pombo.outbox (
    number bigint NOT NULL,
    recorded_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    workspace text NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    source text NOT NULL,
    seat text,
    idempotency_key text,
    data json NOT NULL
);

ALTER TABLE pombo.outbox ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pombo.outbox_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE pombo.policy (
    only_row boolean DEFAULT true NOT NULL,
    idempotency_window interval DEFAULT '168:00:00'::interval NOT NULL,
    horizon text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT policy_only_row_check CHECK (only_row)
);

CREATE TABLE pombo.rewinds (
    id bigint NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    after_id text NOT NULL COLLATE pg_catalog."C",
    before_id text NOT NULL COLLATE pg_catalog."C",
    intake_offset bigint
);

ALTER TABLE pombo.rewinds ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pombo.rewinds_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE pombo.subscriptions (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    spec json NOT NULL,
    secret bytea,
    previous_secret bytea,
    headers bytea,
    previous_secret_until timestamp with time zone,
    secret_managed boolean NOT NULL,
    created_at timestamp with time zone NOT NULL
);

CREATE TABLE pombo.tickets (
    hash bytea NOT NULL,
    key_id text NOT NULL COLLATE pg_catalog."C",
    seat text,
    types text[] NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

CREATE TABLE pombo.usage (
    workspace text NOT NULL COLLATE pg_catalog."C",
    day date NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    delivered bigint NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE pombo.workspaces (
    id text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    organization text NOT NULL,
    disabled boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT workspaces_id_check CHECK ((id ~ '^[a-z0-9][a-z0-9_-]{0,62}$'::text))
);

ALTER TABLE pombo.workspaces ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pombo.workspaces_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE pombo.yoyo_lock (
    locked integer DEFAULT 1 NOT NULL,
    ctime timestamp without time zone,
    pid integer NOT NULL
);

ALTER TABLE ONLY pombo.activity ATTACH PARTITION pombo.activity_20251122 FOR VALUES FROM ('01KAMDRJ00') TO ('01KAQ05900');

ALTER TABLE ONLY pombo.attempts ATTACH PARTITION pombo.attempts_20251122 FOR VALUES FROM ('2025-11-22 00:00:00+00') TO ('2025-11-23 00:00:00+00');

ALTER TABLE ONLY pombo.events ATTACH PARTITION pombo.events_20251122 FOR VALUES FROM ('01KAMDRJ00') TO ('01KAQ05900');

INSERT INTO pombo._yoyo_log VALUES ('6a172a2a-c76b-11f0-aee3-02fc00000001', 'd77652678c64145c7411e1c51fbf8ef45262cedf61c6157d94a0143c28a69d21', '0001_tenants', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.383393');
INSERT INTO pombo._yoyo_log VALUES ('6a28fb56-c76b-11f0-aee3-02fc00000001', '50bdcad208a8c06dbabedb9b91c90de412639f8501f1da50bfcbcd88e830f53a', '0002_events', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.498654');
INSERT INTO pombo._yoyo_log VALUES ('6a3d2162-c76b-11f0-aee3-02fc00000001', '6ca90db5bdb052bf9ff4be13fb26ddb10300fb24571e627eb9f8a3b917a6efb2', '0003_ledger_tables', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.630698');
INSERT INTO pombo._yoyo_log VALUES ('6a437120-c76b-11f0-aee3-02fc00000001', 'ff70f39a09023529b1cae99da1e5216c54bfc912491f37bc180f4c8c05b5e89c', '0004_ledger_steps', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.672041');
INSERT INTO pombo._yoyo_log VALUES ('6a4be38c-c76b-11f0-aee3-02fc00000001', '66e06243f64331720aa9c9fc0fb0c9d87d808a32929cff948ac5cc42593e4341', '0005_ledger_operations', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.727413');
INSERT INTO pombo._yoyo_log VALUES ('6a542380-c76b-11f0-aee3-02fc00000001', '66a30635ef089b9739cce8909ad96e1206d5419c72dd843a81d26594dcf16ab2', '0006_outbox', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.781463');
INSERT INTO pombo._yoyo_log VALUES ('6a5a01b0-c76b-11f0-aee3-02fc00000001', 'f815ad3d115ff2036c7d6283a127772ff90257c4996cde2e5a3f38aa668cd974', '0007_channels', 'apply', 'root', 'localhost', NULL, '2025-11-22 06:21:00.819912');

INSERT INTO pombo._yoyo_migration VALUES ('d77652678c64145c7411e1c51fbf8ef45262cedf61c6157d94a0143c28a69d21', '0001_tenants', '2025-11-22 06:21:00.390416');
INSERT INTO pombo._yoyo_migration VALUES ('50bdcad208a8c06dbabedb9b91c90de412639f8501f1da50bfcbcd88e830f53a', '0002_events', '2025-11-22 06:21:00.508304');
INSERT INTO pombo._yoyo_migration VALUES ('6ca90db5bdb052bf9ff4be13fb26ddb10300fb24571e627eb9f8a3b917a6efb2', '0003_ledger_tables', '2025-11-22 06:21:00.634516');
INSERT INTO pombo._yoyo_migration VALUES ('ff70f39a09023529b1cae99da1e5216c54bfc912491f37bc180f4c8c05b5e89c', '0004_ledger_steps', '2025-11-22 06:21:00.676493');
INSERT INTO pombo._yoyo_migration VALUES ('66e06243f64331720aa9c9fc0fb0c9d87d808a32929cff948ac5cc42593e4341', '0005_ledger_operations', '2025-11-22 06:21:00.732133');
INSERT INTO pombo._yoyo_migration VALUES ('66a30635ef089b9739cce8909ad96e1206d5419c72dd843a81d26594dcf16ab2', '0006_outbox', '2025-11-22 06:21:00.785403');
INSERT INTO pombo._yoyo_migration VALUES ('f815ad3d115ff2036c7d6283a127772ff90257c4996cde2e5a3f38aa668cd974', '0007_channels', '2025-11-22 06:21:00.823847');

INSERT INTO pombo._yoyo_version VALUES (2, '2025-11-22 06:21:00.132496');

INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHHR2KP43Q9106HA0000', 'pending', 'key_01KAN3JH07MMKM8WT7D2EFWWCW', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 307.6877);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHK32KP43Q9106HA0000', 'scheduled', 'key_01KAN3JH1NV2SV630SDXZ0YSSC', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 361.48828);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHKD2KP43Q9106HA0100', 'leased', 'key_01KAN3JH1WPN6BBKRMH1740K8V', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 358.9258);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHP62KP43Q9106HA0000', 'replayed', 'key_01KAN3JH4FFBR7FYCMAPNKBAEF', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 336.09348);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHP92KP43Q9106HA0100', 'lease_that_ends', 'key_01KAN3JH4M83WJP79RVW7CHP4N', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 354.66013);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHK02KP43Q9106HA0000', 'dead', 'key_01KAN3JH1NV2SV630SDXZ0YSSB', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 467.6741);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHPG2KP43Q9106HA0100', 'paused', 'key_01KAN3JH4SBGSBGXVYRTKS1PYV', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 356.17868);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHPG2KP43Q9106HA0000', 'brought_secret', 'key_01KAN3JH4QVHV79GE6FM2VK1ZG', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 356.67657);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTM2KP43Q9106HA0000', 'provider_resends', 'key_01KAN3JH50Q4B2FQHCRZCGZ16V', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 350.31155);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHT32KP43Q9106HA0000', 'disabled_workspace', 'key_01KAN3JH50Q4B2FQHCRZCGZ16T', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 367.80438);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTN2KP43Q9106HA0000', 'deleted_subscription', 'key_01KAN3JH513Z96ENEK4037V025', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 359.21863);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHKD2KP43Q9106HA0000', 'completed', 'key_01KAN3JH1VYA504KZXBR1HSE5N', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 608.6126);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHT22KP43Q9106HA0300', 'ticket', 'key_01KAN3JH513Z96ENEK4037V026', 'POST', '/v1/workspaces/{workspace}/tickets', 201, 395.3076);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHPF2KP43Q9106HA0000', 'sealed_secrets', 'key_01KAN3JH4M83WJP79RVW7CHP4M', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 541.88385);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTM2KP43Q9106HA0100', 'outbox_and_grants', 'key_01KAN3JH513Z96ENEK4037V023', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 436.3675);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTN2KP43Q9106HA0300', 'accepted_not_stored', 'key_01KAN3JH52HEVDQN0Y4FYMVHCG', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 498.43585);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHZS2KP43Q9106HA0000', 'scheduled', 'key_01KAN3JH1NV2SV630SDXZ0YSSC', 'POST', '/v1/workspaces/{workspace}/events', 202, 334.74512);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHW42KP43Q9106HA0000', 'pending', 'key_01KAN3JH07MMKM8WT7D2EFWWCW', 'POST', '/v1/workspaces/{workspace}/events', 202, 452.6225);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ0KX9JZP92MWV8N0000', 'leased', 'key_01KAN3JH1WPN6BBKRMH1740K8V', 'POST', '/v1/workspaces/{workspace}/events', 202, 309.737);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHT22KP43Q9106HA0000', 'rewind_under_way', 'key_01KAN3JH4R99QNT9SSBBWXRDEG', 'POST', '/v1/workspaces/{workspace}/events', 202, 519.11426);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHP92KP43Q9106HA0000', 'rewind_asked_for', 'key_01KAN3JH4NVHBSAX56FPJJ6RCY', 'POST', '/v1/workspaces/{workspace}/events', 202, 639.9173);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHT12KP43Q9106HA0000', 'delayed', 'key_01KAN3JH4TRWEJVYDH76Z7QYTP', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 533.31036);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTN2KP43Q9106HA0100', 'channel', 'key_01KAN3JH52HEVDQN0Y4FYMVHCF', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 518.3263);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHSF2KP43Q9106HA0000', 'set_aside', 'key_01KAN3JH5H00X6A6R9VXH96744', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 557.38275);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHKE2KP43Q9106HA0000', 'ordered', 'key_01KAN3JH1WPN6BBKRMH1740K8W', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 801.693);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ5FX9JZP92MWV8N0000', 'paused', 'key_01KAN3JH4SBGSBGXVYRTKS1PYV', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pause', 200, 228.44493);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ31X9JZP92MWV8N0100', 'lease_that_ends', 'key_01KAN3JH4M83WJP79RVW7CHP4N', 'POST', '/v1/workspaces/{workspace}/events', 202, 314.88583);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ30X9JZP92MWV8N0000', 'replayed', 'key_01KAN3JH4FFBR7FYCMAPNKBAEF', 'POST', '/v1/workspaces/{workspace}/events', 202, 315.52597);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ4TX9JZP92MWV8N0000', 'dead', 'key_01KAN3JH1NV2SV630SDXZ0YSSB', 'POST', '/v1/workspaces/{workspace}/events', 202, 257.74066);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHSF2KP43Q9106HA0100', 'provider_body_not_applied', 'key_01KAN3JH5H00X6A6R9VXH96743', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 670.4506);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJ8NX9JZP92MWV8N0000', 'disabled_workspace', 'key_01KAN3JH50Q4B2FQHCRZCGZ16T', 'POST', '/v1/workspaces/{workspace}/events', 202, 253.81256);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJAPX9JZP92MWV8N0000', 'ticket', 'key_01KAN3JH513Z96ENEK4037V026', 'POST', '/v1/workspaces/{workspace}/events', 202, 188.4857);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHTN2KP43Q9106HA0200', 'idempotency_keys', 'key_01KAN3JH513Z96ENEK4037V024', 'POST', '/v1/workspaces/{workspace}/events', 202, 709.04395);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJAMX9JZP92MWV8N0000', 'deleted_subscription', 'key_01KAN3JH513Z96ENEK4037V025', 'POST', '/v1/workspaces/{workspace}/events', 202, 198.90605);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJAMX9JZP92MWV8N0200', 'completed', 'key_01KAN3JH1VYA504KZXBR1HSE5N', 'POST', '/v1/workspaces/{workspace}/events', 202, 198.28798);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJBQX9JZP92MWV8N0000', 'sealed_secrets', 'key_01KAN3JH4M83WJP79RVW7CHP4M', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/rotate-secret', 200, 344.1604);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJBQX9JZP92MWV8N0100', 'outbox_and_grants', 'key_01KAN3JH513Z96ENEK4037V023', 'POST', '/v1/workspaces/{workspace}/events', 202, 358.06116);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJKSX9JZP92MWV8N0000', 'accepted_not_stored', 'key_01KAN3JH52HEVDQN0Y4FYMVHCG', 'POST', '/v1/workspaces/{workspace}/events', 202, 165.47693);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJNEX9JZP92MWV8N0000', 'delayed', 'key_01KAN3JH4TRWEJVYDH76Z7QYTP', 'POST', '/v1/workspaces/{workspace}/events', 202, 112.47793);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJNEX9JZP92MWV8N0100', 'set_aside', 'key_01KAN3JH5H00X6A6R9VXH96744', 'POST', '/v1/workspaces/{workspace}/events', 202, 112.21238);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJRGX9JZP92MWV8N0000', 'ordered', 'key_01KAN3JH1WPN6BBKRMH1740K8W', 'POST', '/v1/workspaces/{workspace}/events', 202, 108.995544);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JJRGX9JZP92MWV8N0100', 'paused', 'key_01KAN3JH4SBGSBGXVYRTKS1PYV', 'POST', '/v1/workspaces/{workspace}/events', 202, 108.98401);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK2EX2A7JQGRKNM60000', 'sealed_secrets', 'key_01KAN3JH4M83WJP79RVW7CHP4M', 'POST', '/v1/workspaces/{workspace}/events', 202, 70.45614);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK42X2A7JQGRKNM60000', 'rewind_asked_for', 'key_01KAN3JH4NVHBSAX56FPJJ6RCY', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 190.93095);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK41X2A7JQGRKNM60200', 'leased', 'key_01KAN3JH1WPN6BBKRMH1740K8V', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 203.2968);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK41X2A7JQGRKNM60100', 'rewind_under_way', 'key_01KAN3JH4R99QNT9SSBBWXRDEG', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 203.84293);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK5FX2A7JQGRKNM60100', 'replayed', 'key_01KAN3JH4FFBR7FYCMAPNKBAEF', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 217.41418);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK5FX2A7JQGRKNM60000', 'lease_that_ends', 'key_01KAN3JH4M83WJP79RVW7CHP4N', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 233.06143);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKAKX2A7JQGRKNM60000', 'provider_resends', 'key_01KAN3JJKR4KFZD5D6855NNFTE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 93.62794);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JK9ZX2A7JQGRKNM60000', 'deleted_subscription', 'key_01KAN3JH513Z96ENEK4037V025', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 129.20987);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKA0X2A7JQGRKNM60000', 'completed', 'key_01KAN3JH1VYA504KZXBR1HSE5N', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 206.5669);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKC9X2A7JQGRKNM60000', 'delayed', 'key_01KAN3JH4TRWEJVYDH76Z7QYTP', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 162.1661);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKG8X2A7JQGRKNM60000', 'provider_resends', 'key_01KAN3JJKR4KFZD5D6855NNFTE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 60.872513);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKF2X2A7JQGRKNM60000', 'channel', 'key_01KAN3JK564CZQJNG98VKA0W4Z', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 100.533325);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKCWX2A7JQGRKNM60000', 'ordered', 'key_01KAN3JH1WPN6BBKRMH1740K8W', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 170.78726);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKEGX2A7JQGRKNM60000', 'rewind_under_way', 'key_01KAN3JH4R99QNT9SSBBWXRDEG', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/rewind', 202, 118.59739);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKF6X2A7JQGRKNM60000', 'replayed', 'key_01KAN3JH4FFBR7FYCMAPNKBAEF', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/nack', 200, 108.946556);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKGRX2A7JQGRKNM60000', 'provider_body_not_applied', 'key_01KAN3JK9VQCBVJG3V3PVEXYQE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 59.14466);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKGDX2A7JQGRKNM60000', 'deleted_subscription', 'key_01KAN3JH513Z96ENEK4037V025', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/ack', 200, 70.6643);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKH4X2A7JQGRKNM60000', 'completed', 'key_01KAN3JH1VYA504KZXBR1HSE5N', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/ack', 200, 55.29057);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKGYX2A7JQGRKNM60000', 'keys', 'key_01KAN3JH4SBGSBGXVYRTKS1PYT', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 65.430534);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JHT22KP43Q9106HA0200', 'filtered', 'key_01KAN3JH50Q4B2FQHCRZCGZ16S', 'POST', '/v1/workspaces/{workspace}/subscriptions', 201, 1821.6796);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKJKX2A7JQGRKNM60000', 'delayed', 'key_01KAN3JH4TRWEJVYDH76Z7QYTP', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/nack', 200, 45.054493);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKK7X2A7JQGRKNM60000', 'provider_resends', 'key_01KAN3JJKR4KFZD5D6855NNFTE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 30.879864);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKKGX2A7JQGRKNM60000', 'channel', 'key_01KAN3JK564CZQJNG98VKA0W4Z', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 23.248182);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKKXX2A7JQGRKNM60000', 'set_aside', 'key_01KAN3JKG80KPWWXTMG5VTC9SF', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 18.780659);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKMMX2A7JQGRKNM60000', 'provider_body_not_applied', 'key_01KAN3JK9VQCBVJG3V3PVEXYQE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 4.904148);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKMNX2A7JQGRKNM60100', 'deleted_subscription', 'key_01KAN3JH513Z96ENEK4037V025', 'DELETE', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}', 204, 24.332954);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKMNX2A7JQGRKNM60000', 'replayed', 'key_01KAN3JH4FFBR7FYCMAPNKBAEF', 'POST', '/v1/workspaces/{workspace}/dead/replay', 202, 52.02772);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKN7X2A7JQGRKNM60000', 'keys', 'key_01KAN3JH4SBGSBGXVYRTKS1PYT', 'POST', '/v1/workspaces/{workspace}/events', 202, 51.260452);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKQBX2A7JQGRKNM60000', 'delayed', 'key_01KAN3JH4TRWEJVYDH76Z7QYTP', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/nack', 200, 25.224808);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKR4X2A7JQGRKNM60000', 'channel', 'key_01KAN3JK564CZQJNG98VKA0W4Z', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 27.1703);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKRQX2A7JQGRKNM60000', 'set_aside', 'key_01KAN3JKG80KPWWXTMG5VTC9SF', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 11.829812);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKS3X2A7JQGRKNM60000', 'provider_body_not_applied', 'key_01KAN3JK9VQCBVJG3V3PVEXYQE', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 8.173274);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JKTJX2A7JQGRKNM60000', 'set_aside', 'key_01KAN3JKG80KPWWXTMG5VTC9SF', 'PUT', '/v1/workspaces/{workspace}/channels/{provider}/{identity}', 200, 8.340133);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JM11XJHJKQW1SN8E0000', 'set_aside', 'key_01KAN3JH5H00X6A6R9VXH96744', 'POST', '/v1/workspaces/{workspace}/events', 202, 50.832264);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JNWAYM47RZVQ0RGM0000', 'rewind_under_way', 'key_01KAN3JH4R99QNT9SSBBWXRDEG', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/pull', 200, 7.289051);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JNWMYM47RZVQ0RGM0000', 'rewind_under_way', 'key_01KAN3JH4R99QNT9SSBBWXRDEG', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/ack', 200, 7.024607);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JP49RVHZWYES429E0000', 'rewind_asked_for', 'key_01KAN3JH4NVHBSAX56FPJJ6RCY', 'POST', '/v1/workspaces/{workspace}/subscriptions/{subscription_id}/rewind', 202, 11.432115);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JP46RVHZWYES429E0000', 'accepted_not_stored', 'key_01KAN3JH52HEVDQN0Y4FYMVHCG', 'POST', '/v1/workspaces/{workspace}/events', 202, 47.158787);
INSERT INTO pombo.activity_20251122 VALUES ('01KAN3JP45RVHZWYES429E0000', 'idempotency_keys', 'key_01KAN3JH513Z96ENEK4037V024', 'POST', '/v1/workspaces/{workspace}/events', 202, 66.7595);

INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.401059+00', 503, '01KAN3JJ4', 'sub_01KAN3JHV9VKMZB8KV60VEB84N', 'webhook_status_503', '', '{01KAN3JJ4TX9JZP92MWV8N0100}', '{1763792472867}', '{362}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.539531+00', 503, '01KAN3JK4', 'sub_01KAN3JHW5Y77RK262GV9SB5HM', 'webhook_status_503', '', '{01KAN3JK41X2A7JQGRKNM60000}', '{1763792473303}', '{154}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.579558+00', NULL, '01KAN3JJ3', 'sub_01KAN3JHS4F6E67AS12E7CQ4F6', 'nacked', NULL, '{01KAN3JJ31X9JZP92MWV8N0000}', '{1763792473412}', '{168}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.623939+00', NULL, '01KAN3JJA', 'sub_01KAN3JJ0QKK9QCAGQZDX2KR8W', NULL, NULL, '{01KAN3JJAMX9JZP92MWV8N0100}', '{1763792473485}', '{139}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.641288+00', NULL, '01KAN3JJB', 'sub_01KAN3JHTP9YXGEGRGQRTB3WKD', NULL, NULL, '{01KAN3JJBEX9JZP92MWV8N0000}', '{1763792473502}', '{139}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.691606+00', NULL, '01KAN3JJP', 'sub_01KAN3JHX9TT24GE3TR923ABB8', 'nacked', NULL, '{01KAN3JJPVX9JZP92MWV8N0100}', '{1763792473558}', '{134}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:13.851556+00', NULL, '01KAN3JJP', 'sub_01KAN3JHX9TT24GE3TR923ABB8', 'nacked', NULL, '{01KAN3JJPVX9JZP92MWV8N0101}', '{1763792473558}', '{294}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:14.655549+00', 503, '01KAN3JK4', 'sub_01KAN3JHW5Y77RK262GV9SB5HM', 'webhook_status_503', '', '{01KAN3JK41X2A7JQGRKNM60000}', '{1763792474600}', '{3}');
INSERT INTO pombo.attempts_20251122 VALUES ('2025-11-22 06:21:16.053428+00', NULL, '01KAN3JHX', 'sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', NULL, NULL, '{01KAN3JHXA2KP43Q9106HA0000}', '{1763792476044}', '{9}');

INSERT INTO pombo.backlog VALUES (1, '2025-12-21 06:21:12.025+00', '2025-12-21 06:21:12.025+00', NULL, 'scheduled', 0, true, 'sub_01KAN3JHRH2ZSRHZARN149J7ZJ', '01KAN3JHZT2KP43Q9106HA0000', NULL, '{01KAN3JHZT2KP43Q9106HA0000}', NULL);
INSERT INTO pombo.backlog VALUES (2, '2025-11-22 06:21:17.026+00', '2025-11-22 06:21:17.026+00', NULL, 'scheduled', 0, true, 'sub_01KAN3JHRH2ZSRHZARN149J7ZJ', '01KAN3JHZT2KP43Q9106HA0001', NULL, '{01KAN3JHZT2KP43Q9106HA0001}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:11.961368+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JHN3CRE4131RP6AYYTFN', '01KAN3JHWS2KP43Q9106HA0000', NULL, '{01KAN3JHWS2KP43Q9106HA0000,01KAN3JHWS2KP43Q9106HA0001,01KAN3JHWS2KP43Q9106HA0002}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.376254+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JJ04N4B21GFSCMRFYT7E', '01KAN3JJ9RX9JZP92MWV8N0000', NULL, '{01KAN3JJ9RX9JZP92MWV8N0000}', NULL);
INSERT INTO pombo.backlog VALUES (3, '2025-11-22 06:21:12.795125+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JJ1NADS281TX8SQ3AFA4', '01KAN3JJPVX9JZP92MWV8N0000', NULL, '{01KAN3JJPVX9JZP92MWV8N0000,01KAN3JJPVX9JZP92MWV8N0001}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.507954+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JJ08GFSGCKT22HNXS4V5', '01KAN3JJDVX9JZP92MWV8N0000', NULL, '{01KAN3JJDVX9JZP92MWV8N0000}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.795801+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JJ5KJGVT6C3XGH2DCY0R', '01KAN3JJPVX9JZP92MWV8N0200', NULL, '{01KAN3JJPVX9JZP92MWV8N0200}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.886143+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JHSEEHXCE7KSN5T6K297', '01KAN3JJSPX9JZP92MWV8N0000', NULL, '{01KAN3JJSPX9JZP92MWV8N0000,01KAN3JJSPX9JZP92MWV8N0001}', NULL);
INSERT INTO pombo.backlog VALUES (2, '2025-11-22 06:21:12.885951+00', NULL, NULL, 'waiting', 0, true, 'sub_01KAN3JHVNCTEJ8X5FC430P2RY', '01KAN3JJSNX9JZP92MWV8N0001', 'a', '{01KAN3JJSNX9JZP92MWV8N0001}', NULL);
INSERT INTO pombo.backlog VALUES (4, '2025-11-22 06:21:12.885951+00', NULL, NULL, 'waiting', 0, true, 'sub_01KAN3JHVNCTEJ8X5FC430P2RY', '01KAN3JJSNX9JZP92MWV8N0003', 'a', '{01KAN3JJSNX9JZP92MWV8N0003}', NULL);
INSERT INTO pombo.backlog VALUES (3, '2025-11-22 06:21:12.885951+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JHVNCTEJ8X5FC430P2RY', '01KAN3JJSNX9JZP92MWV8N0002', 'b', '{01KAN3JJSNX9JZP92MWV8N0002}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.085983+00', '2025-11-22 06:26:13.294328+00', 1763792473295432, 'leased', 1, false, 'sub_01KAN3JHRGN62XRY6E6R6RTRP2', '01KAN3JJ0NX9JZP92MWV8N0000', NULL, '{01KAN3JJ0NX9JZP92MWV8N0000,01KAN3JJ0NX9JZP92MWV8N0001,01KAN3JJ0NX9JZP92MWV8N0002}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.161443+00', '2025-11-22 06:21:18.409516+00', 1763792473410847, 'leased', 1, false, 'sub_01KAN3JHS4F6E67AS12E7CQ4F7', '01KAN3JJ31X9JZP92MWV8N0200', NULL, '{01KAN3JJ31X9JZP92MWV8N0200}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.40432+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JJ0QKK9QCAGQZDX2KR8W', '01KAN3JJAMX9JZP92MWV8N0101', NULL, '{01KAN3JJAMX9JZP92MWV8N0101}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.885951+00', '2025-11-22 06:26:13.628469+00', 1763792473629139, 'leased', 1, false, 'sub_01KAN3JHVNCTEJ8X5FC430P2RY', '01KAN3JJSNX9JZP92MWV8N0000', 'a', '{01KAN3JJSNX9JZP92MWV8N0000}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.795583+00', '2025-11-22 07:21:13.691606+00', NULL, 'delayed', 1, false, 'sub_01KAN3JHX9TT24GE3TR923ABB8', '01KAN3JJPVX9JZP92MWV8N0100', NULL, '{01KAN3JJPVX9JZP92MWV8N0100}', NULL);
INSERT INTO pombo.backlog VALUES (2, '2025-11-22 06:21:13.762357+00', NULL, NULL, 'ready', 0, false, 'sub_01KAN3JHS4F6E67AS12E7CQ4F6', '01KAN3JJ31X9JZP92MWV8N0000', NULL, '{01KAN3JJ31X9JZP92MWV8N0000}', '{"event_id":"evt_01KAN3JJ31X9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.161Z","tenant":{"organization":"Padaria São João","account":"replayed","application":"checkout"},"idempotency_key":null,"data":{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}}');
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:13.779042+00', NULL, NULL, 'ready', 0, true, 'sub_01KAN3JKHP0C0XDFTN6JQV579G', '01KAN3JKNKX2A7JQGRKNM60000', NULL, '{01KAN3JKNKX2A7JQGRKNM60000}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:12.795583+00', '2025-11-22 06:21:15.851556+00', NULL, 'delayed', 1, false, 'sub_01KAN3JHX9TT24GE3TR923ABB8', '01KAN3JJPVX9JZP92MWV8N0101', NULL, '{01KAN3JJPVX9JZP92MWV8N0101}', NULL);
INSERT INTO pombo.backlog VALUES (1, '2025-11-22 06:21:13.21704+00', '2025-11-22 06:21:16.740905+00', NULL, 'delayed', 2, false, 'sub_01KAN3JHW5Y77RK262GV9SB5HM', '01KAN3JK41X2A7JQGRKNM60000', NULL, '{01KAN3JK41X2A7JQGRKNM60000}', NULL);
INSERT INTO pombo.backlog VALUES (3, '2025-11-22 06:21:15.780203+00', NULL, NULL, 'ready', 0, false, 'sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', '01KAN3JHXA2KP43Q9106HA0001', NULL, '{01KAN3JHXA2KP43Q9106HA0001}', NULL);

INSERT INTO pombo.channels VALUES ('waha', 'provider_resends', 'provider_resends', 'ana', NULL, NULL, '2025-11-22 06:21:13.463579+00');
INSERT INTO pombo.channels VALUES ('meta', 'provider_resends', 'provider_resends', 'ana', NULL, NULL, '2025-11-22 06:21:13.610524+00');
INSERT INTO pombo.channels VALUES ('waha', 'provider_body_not_applied', 'provider_body_not_applied', 'ana', NULL, NULL, '2025-11-22 06:21:13.650205+00');
INSERT INTO pombo.channels VALUES ('asaas', 'provider_resends', 'provider_resends', 'ana', NULL, NULL, '2025-11-22 06:21:13.72958+00');
INSERT INTO pombo.channels VALUES ('meta', 'channel', 'channel', 'ana', NULL, NULL, '2025-11-22 06:21:13.731992+00');
INSERT INTO pombo.channels VALUES ('waha', 'set_aside', 'set_aside', 'ana', NULL, NULL, '2025-11-22 06:21:13.738625+00');
INSERT INTO pombo.channels VALUES ('meta', 'provider_body_not_applied', 'provider_body_not_applied', 'ana', NULL, NULL, '2025-11-22 06:21:13.750126+00');
INSERT INTO pombo.channels VALUES ('asaas', 'channel', 'channel', 'ana', NULL, NULL, '2025-11-22 06:21:13.880443+00');
INSERT INTO pombo.channels VALUES ('meta', 'set_aside', 'set_aside', 'ana', NULL, NULL, '2025-11-22 06:21:13.888879+00');
INSERT INTO pombo.channels VALUES ('asaas', 'provider_body_not_applied', 'provider_body_not_applied', 'ana', NULL, NULL, '2025-11-22 06:21:13.897178+00');
INSERT INTO pombo.channels VALUES ('asaas', 'set_aside', 'set_aside', 'ana', NULL, NULL, '2025-11-22 06:21:13.940835+00');
INSERT INTO pombo.channels VALUES ('waha', 'channel', 'channel', 'ana', 'paired', 2000, '2025-11-22 06:21:13.640483+00');

INSERT INTO pombo.dead_letters OVERRIDING SYSTEM VALUE VALUES ('2025-11-22 06:21:13.401+00', 1, 1, 'sub_01KAN3JHV9VKMZB8KV60VEB84N', '01KAN3JJ4TX9JZP92MWV8N0100', 'webhook_status_503', NULL, '{"event_id":"evt_01KAN3JJ4TX9JZP92MWV8N0100","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.218Z","tenant":{"organization":"Padaria São João","account":"dead","application":"checkout"},"idempotency_key":null,"data":{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}}');

INSERT INTO pombo.dead_outbox VALUES ('2025-11-22 06:21:13.401+00', 1, 1, 'sub_01KAN3JHV9VKMZB8KV60VEB84N', '01KAN3JJ4TX9JZP92MWV8N0100', 'webhook_status_503', NULL, '{"event_id":"evt_01KAN3JJ4TX9JZP92MWV8N0100","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.218Z","tenant":{"organization":"Padaria São João","account":"dead","application":"checkout"},"idempotency_key":null,"data":{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}}', 'dead');
INSERT INTO pombo.dead_outbox VALUES ('2025-11-22 06:21:13.579+00', 2, 1, 'sub_01KAN3JHS4F6E67AS12E7CQ4F6', '01KAN3JJ31X9JZP92MWV8N0000', 'lease_expired', NULL, '{"event_id":"evt_01KAN3JJ31X9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.161Z","tenant":{"organization":"Padaria São João","account":"replayed","application":"checkout"},"idempotency_key":null,"data":{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}}', 'replayed');

INSERT INTO pombo.discarded VALUES ('sub_01KAN3JJ0QKK9QCAGQZDX2KR8W');

INSERT INTO pombo.event_types VALUES ('rewind_under_way', 'order.paid');
INSERT INTO pombo.event_types VALUES ('pending', 'order.paid');
INSERT INTO pombo.event_types VALUES ('pending', 'order.shipped');
INSERT INTO pombo.event_types VALUES ('scheduled', 'order.paid');
INSERT INTO pombo.event_types VALUES ('leased', 'order.paid');
INSERT INTO pombo.event_types VALUES ('rewind_asked_for', 'order.paid');
INSERT INTO pombo.event_types VALUES ('lease_that_ends', 'order.paid');
INSERT INTO pombo.event_types VALUES ('replayed', 'order.paid');
INSERT INTO pombo.event_types VALUES ('dead', 'order.paid');
INSERT INTO pombo.event_types VALUES ('disabled_workspace', 'order.paid');
INSERT INTO pombo.event_types VALUES ('idempotency_keys', 'order.paid');
INSERT INTO pombo.event_types VALUES ('deleted_subscription', 'order.paid');
INSERT INTO pombo.event_types VALUES ('completed', 'order.paid');
INSERT INTO pombo.event_types VALUES ('ticket', 'order.paid');
INSERT INTO pombo.event_types VALUES ('accepted_not_stored', 'order.paid');
INSERT INTO pombo.event_types VALUES ('delayed', 'order.paid');
INSERT INTO pombo.event_types VALUES ('outbox_and_grants', 'order.paid');
INSERT INTO pombo.event_types VALUES ('set_aside', 'order.paid');
INSERT INTO pombo.event_types VALUES ('ordered', 'order.paid');
INSERT INTO pombo.event_types VALUES ('paused', 'order.paid');
INSERT INTO pombo.event_types VALUES ('sealed_secrets', 'order.paid');
INSERT INTO pombo.event_types VALUES ('keys', 'order.paid');

INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:11.978+00', 13, '01KAN3JHXA2KP43Q9106HA0000', 'rewind_under_way', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHXA2KP43Q9106HA0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.978Z","tenant":{"organization":"Padaria São João","account":"rewind_under_way","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:11.978+00', 13, '01KAN3JHXA2KP43Q9106HA0001', 'rewind_under_way', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHXA2KP43Q9106HA0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.978Z","tenant":{"organization":"Padaria São João","account":"rewind_under_way","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (3, '2025-11-22 06:21:11.978+00', 13, '01KAN3JHXA2KP43Q9106HA0002', 'rewind_under_way', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHXA2KP43Q9106HA0002","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.978Z","tenant":{"organization":"Padaria São João","account":"rewind_under_way","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (4, '2025-11-22 06:21:11.978+00', 13, '01KAN3JHXA2KP43Q9106HA0003', 'rewind_under_way', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHXA2KP43Q9106HA0003","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.978Z","tenant":{"organization":"Padaria São João","account":"rewind_under_way","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (5, '2025-11-22 06:21:11.978+00', 13, '01KAN3JHXA2KP43Q9106HA0004', 'rewind_under_way', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHXA2KP43Q9106HA0004","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.978Z","tenant":{"organization":"Padaria São João","account":"rewind_under_way","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:11.961+00', 1, '01KAN3JHWS2KP43Q9106HA0000', 'pending', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHWS2KP43Q9106HA0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.961Z","tenant":{"organization":"Padaria São João","account":"pending","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:11.961+00', 1, '01KAN3JHWS2KP43Q9106HA0001', 'pending', 'order.paid', 'ana', 'checkout', 'pay "81"', 'chave-é', NULL, 'null', '{"event_id":"evt_01KAN3JHWS2KP43Q9106HA0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:11.961Z","tenant":{"organization":"Padaria São João","account":"pending","application":"checkout"},"idempotency_key":"pay \"81\"","seat":"ana","ordering_key":"chave-é","data":');
INSERT INTO pombo.events_20251122 VALUES (3, '2025-11-22 06:21:11.961+00', 1, '01KAN3JHWS2KP43Q9106HA0002', 'pending', 'order.shipped', NULL, 'checkout', NULL, NULL, NULL, '{"pretty": [1]}', '{"event_id":"evt_01KAN3JHWS2KP43Q9106HA0002","type":"order.shipped","source":"checkout","time":"2025-11-22T06:21:11.961Z","tenant":{"organization":"Padaria São João","account":"pending","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.058+00', 4, '01KAN3JHZT2KP43Q9106HA0000', 'scheduled', 'order.paid', NULL, 'checkout', NULL, NULL, '2025-12-21T06:21:12.025Z', '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHZT2KP43Q9106HA0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.058Z","tenant":{"organization":"Padaria São João","account":"scheduled","application":"checkout"},"idempotency_key":null,"deliver_at":"2025-12-21T06:21:12.025Z","data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.058+00', 4, '01KAN3JHZT2KP43Q9106HA0001', 'scheduled', 'order.paid', NULL, 'checkout', NULL, NULL, '2025-11-22T06:21:17.026Z', '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHZT2KP43Q9106HA0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.058Z","tenant":{"organization":"Padaria São João","account":"scheduled","application":"checkout"},"idempotency_key":null,"deliver_at":"2025-11-22T06:21:17.026Z","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.004+00', 9, '01KAN3JHY42KP43Q9106HA0000', 'rewind_asked_for', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHY42KP43Q9106HA0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.004Z","tenant":{"organization":"Padaria São João","account":"rewind_asked_for","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.004+00', 9, '01KAN3JHY42KP43Q9106HA0001', 'rewind_asked_for', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JHY42KP43Q9106HA0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.004Z","tenant":{"organization":"Padaria São João","account":"rewind_asked_for","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.085+00', 6, '01KAN3JJ0NX9JZP92MWV8N0000', 'leased', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ0NX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.085Z","tenant":{"organization":"Padaria São João","account":"leased","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.085+00', 6, '01KAN3JJ0NX9JZP92MWV8N0001', 'leased', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ0NX9JZP92MWV8N0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.085Z","tenant":{"organization":"Padaria São João","account":"leased","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (3, '2025-11-22 06:21:12.085+00', 6, '01KAN3JJ0NX9JZP92MWV8N0002', 'leased', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ0NX9JZP92MWV8N0002","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.085Z","tenant":{"organization":"Padaria São João","account":"leased","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.161+00', 11, '01KAN3JJ31X9JZP92MWV8N0200', 'lease_that_ends', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ31X9JZP92MWV8N0200","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.161Z","tenant":{"organization":"Padaria São João","account":"lease_that_ends","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.161+00', 8, '01KAN3JJ31X9JZP92MWV8N0000', 'replayed', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ31X9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.161Z","tenant":{"organization":"Padaria São João","account":"replayed","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.218+00', 2, '01KAN3JJ4TX9JZP92MWV8N0100', 'dead', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ4TX9JZP92MWV8N0100","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.218Z","tenant":{"organization":"Padaria São João","account":"dead","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.795+00', 7, '01KAN3JJPVX9JZP92MWV8N0100', 'delayed', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJPVX9JZP92MWV8N0100","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.795Z","tenant":{"organization":"Padaria São João","account":"delayed","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.795+00', 7, '01KAN3JJPVX9JZP92MWV8N0101', 'delayed', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJPVX9JZP92MWV8N0101","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.795Z","tenant":{"organization":"Padaria São João","account":"delayed","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:13.217+00', 14, '01KAN3JK41X2A7JQGRKNM60000', 'sealed_secrets', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JK41X2A7JQGRKNM60000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:13.217Z","tenant":{"organization":"Padaria São João","account":"sealed_secrets","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:13.779+00', 16, '01KAN3JKNKX2A7JQGRKNM60000', 'keys', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JKNKX2A7JQGRKNM60000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:13.779Z","tenant":{"organization":"Padaria São João","account":"keys","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.376+00', 17, '01KAN3JJ9RX9JZP92MWV8N0000', 'disabled_workspace', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ9RX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.376Z","tenant":{"organization":"Padaria São João","account":"disabled_workspace","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.117+00', 22, '01KAN3JJ1NX9JZP92MWV8N0000', 'idempotency_keys', 'order.paid', NULL, 'checkout', 'stored', NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJ1NX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.117Z","tenant":{"organization":"Padaria São João","account":"idempotency_keys","application":"checkout"},"idempotency_key":"stored","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.404+00', 18, '01KAN3JJAMX9JZP92MWV8N0100', 'deleted_subscription', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJAMX9JZP92MWV8N0100","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.404Z","tenant":{"organization":"Padaria São João","account":"deleted_subscription","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.404+00', 18, '01KAN3JJAMX9JZP92MWV8N0101', 'deleted_subscription', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJAMX9JZP92MWV8N0101","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.404Z","tenant":{"organization":"Padaria São João","account":"deleted_subscription","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.43+00', 3, '01KAN3JJBEX9JZP92MWV8N0000', 'completed', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJBEX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.430Z","tenant":{"organization":"Padaria São João","account":"completed","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.438+00', 19, '01KAN3JJBPX9JZP92MWV8N0000', 'ticket', 'order.paid', 'ana', 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJBPX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.438Z","tenant":{"organization":"Padaria São João","account":"ticket","application":"checkout"},"idempotency_key":null,"seat":"ana","data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.438+00', 19, '01KAN3JJBPX9JZP92MWV8N0001', 'ticket', 'order.paid', 'bia', 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJBPX9JZP92MWV8N0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.438Z","tenant":{"organization":"Padaria São João","account":"ticket","application":"checkout"},"idempotency_key":null,"seat":"bia","data":');
INSERT INTO pombo.events_20251122 VALUES (3, '2025-11-22 06:21:12.438+00', 19, '01KAN3JJBPX9JZP92MWV8N0002', 'ticket', 'order.paid', 'ana', 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJBPX9JZP92MWV8N0002","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.438Z","tenant":{"organization":"Padaria São João","account":"ticket","application":"checkout"},"idempotency_key":null,"seat":"ana","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.795+00', 20, '01KAN3JJPVX9JZP92MWV8N0000', 'accepted_not_stored', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJPVX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.795Z","tenant":{"organization":"Padaria São João","account":"accepted_not_stored","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.795+00', 20, '01KAN3JJPVX9JZP92MWV8N0001', 'accepted_not_stored', 'order.paid', 'ana', 'checkout', NULL, 'chave-é', '2020-01-01T03:00:00.000Z', '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJPVX9JZP92MWV8N0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.795Z","tenant":{"organization":"Padaria São João","account":"accepted_not_stored","application":"checkout"},"idempotency_key":null,"seat":"ana","ordering_key":"chave-é","deliver_at":"2020-01-01T03:00:00.000Z","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.507+00', 24, '01KAN3JJDVX9JZP92MWV8N0000', 'outbox_and_grants', 'order.paid', 's1', 'checkout', 'by-http', NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJDVX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.507Z","tenant":{"organization":"Padaria São João","account":"outbox_and_grants","application":"checkout"},"idempotency_key":"by-http","seat":"s1","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.795+00', 26, '01KAN3JJPVX9JZP92MWV8N0200', 'set_aside', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJPVX9JZP92MWV8N0200","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.795Z","tenant":{"organization":"Padaria São João","account":"set_aside","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.885+00', 5, '01KAN3JJSNX9JZP92MWV8N0000', 'ordered', 'order.paid', NULL, 'checkout', NULL, 'a', NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSNX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.885Z","tenant":{"organization":"Padaria São João","account":"ordered","application":"checkout"},"idempotency_key":null,"ordering_key":"a","data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.885+00', 5, '01KAN3JJSNX9JZP92MWV8N0001', 'ordered', 'order.paid', NULL, 'checkout', NULL, 'a', NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSNX9JZP92MWV8N0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.885Z","tenant":{"organization":"Padaria São João","account":"ordered","application":"checkout"},"idempotency_key":null,"ordering_key":"a","data":');
INSERT INTO pombo.events_20251122 VALUES (3, '2025-11-22 06:21:12.885+00', 5, '01KAN3JJSNX9JZP92MWV8N0002', 'ordered', 'order.paid', NULL, 'checkout', NULL, 'b', NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSNX9JZP92MWV8N0002","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.885Z","tenant":{"organization":"Padaria São João","account":"ordered","application":"checkout"},"idempotency_key":null,"ordering_key":"b","data":');
INSERT INTO pombo.events_20251122 VALUES (4, '2025-11-22 06:21:12.885+00', 5, '01KAN3JJSNX9JZP92MWV8N0003', 'ordered', 'order.paid', NULL, 'checkout', NULL, 'a', NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSNX9JZP92MWV8N0003","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.885Z","tenant":{"organization":"Padaria São João","account":"ordered","application":"checkout"},"idempotency_key":null,"ordering_key":"a","data":');
INSERT INTO pombo.events_20251122 VALUES (1, '2025-11-22 06:21:12.886+00', 10, '01KAN3JJSPX9JZP92MWV8N0000', 'paused', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSPX9JZP92MWV8N0000","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.886Z","tenant":{"organization":"Padaria São João","account":"paused","application":"checkout"},"idempotency_key":null,"data":');
INSERT INTO pombo.events_20251122 VALUES (2, '2025-11-22 06:21:12.886+00', 10, '01KAN3JJSPX9JZP92MWV8N0001', 'paused', 'order.paid', NULL, 'checkout', NULL, NULL, NULL, '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}', '{"event_id":"evt_01KAN3JJSPX9JZP92MWV8N0001","type":"order.paid","source":"checkout","time":"2025-11-22T06:21:12.886Z","tenant":{"organization":"Padaria São João","account":"paused","application":"checkout"},"idempotency_key":null,"data":');

INSERT INTO pombo.heads VALUES ('filtered', 0, 0, '', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('rewind_asked_for', 2, 2, '01KAN3JHY42KP43Q9106HA0001', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('sealed_secrets', 1, 1, '01KAN3JK41X2A7JQGRKNM60000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('rewind_under_way', 5, 5, '01KAN3JHXA2KP43Q9106HA0004', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('brought_secret', 0, 0, '', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('completed', 1, 1, '01KAN3JJBEX9JZP92MWV8N0000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('lease_that_ends', 1, 1, '01KAN3JJ31X9JZP92MWV8N0200', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('ticket', 3, 3, '01KAN3JJBPX9JZP92MWV8N0002', 0, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('keys', 1, 1, '01KAN3JKNKX2A7JQGRKNM60000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('accepted_not_stored', 2, 2, '01KAN3JJPVX9JZP92MWV8N0001', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('deleted_subscription', 2, 2, '01KAN3JJAMX9JZP92MWV8N0101', 2, 1, 1, 0, 0);
INSERT INTO pombo.heads VALUES ('replayed', 1, 1, '01KAN3JJ31X9JZP92MWV8N0000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('channel', 0, 0, '', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('ordered', 4, 4, '01KAN3JJSNX9JZP92MWV8N0003', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('paused', 2, 2, '01KAN3JJSPX9JZP92MWV8N0001', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('delayed', 2, 2, '01KAN3JJPVX9JZP92MWV8N0101', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('disabled_workspace', 1, 1, '01KAN3JJ9RX9JZP92MWV8N0000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('idempotency_keys', 1, 1, '01KAN3JJ1NX9JZP92MWV8N0000', 0, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('pending', 3, 3, '01KAN3JHWS2KP43Q9106HA0002', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('scheduled', 2, 2, '01KAN3JHZT2KP43Q9106HA0001', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('leased', 3, 3, '01KAN3JJ0NX9JZP92MWV8N0002', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('dead', 1, 1, '01KAN3JJ4TX9JZP92MWV8N0100', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('provider_resends', 0, 0, '', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('outbox_and_grants', 1, 1, '01KAN3JJDVX9JZP92MWV8N0000', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('provider_body_not_applied', 0, 0, '', 1, 0, 0, 0, 0);
INSERT INTO pombo.heads VALUES ('set_aside', 1, 1, '01KAN3JJPVX9JZP92MWV8N0200', 1, 0, 0, 0, 0);

INSERT INTO pombo.idempotency_keys VALUES ('2025-11-22 06:21:11.965333+00', 1, false, 'pay "81"', '01KAN3JHWS2KP43Q9106HA0001');
INSERT INTO pombo.idempotency_keys VALUES ('2025-11-22 06:21:12.254201+00', 22, false, 'stored', '01KAN3JJ1NX9JZP92MWV8N0000');
INSERT INTO pombo.idempotency_keys VALUES ('2025-11-22 06:21:12.512321+00', 24, false, 'by-http', '01KAN3JJDVX9JZP92MWV8N0000');
INSERT INTO pombo.idempotency_keys VALUES ('2025-11-22 06:21:13.597697+00', 24, true, 'by-sql', '01KAN3JKG4FG812RHE8TZVV2QQ');
INSERT INTO pombo.idempotency_keys VALUES ('2025-11-22 06:21:16.301221+00', 22, false, 'accepted', '01KAN3JP4CRVHZWYES429E0000');

INSERT INTO pombo.keys VALUES ('key_01KAN3JF2RF1S5SEYCGE4CV2NS', '\x0502df8d05f5a66f3f4dce69b45b27b681369c4bfba9888203e2ccda8c02799f', 'operator', NULL, NULL, '{}', '{}', 0, '2025-11-22 06:21:09.123563+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH07MMKM8WT7D2EFWWCW', '\xaabada5e8f45e55986aef208651a5ad003840617e26a34978b5b07eb143b07b3', 'secret', 'pending', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.048496+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH1NV2SV630SDXZ0YSSB', '\x751a5cd599085fa17781ef37e68346f36d2f1f13e30dad1009948260e2a8dc1c', 'secret', 'dead', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.094718+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH1NV2SV630SDXZ0YSSC', '\x989744b1e9fa91b31dc1322c04600e310973ea4abd43b2a2dad6f15f3d66d21b', 'secret', 'scheduled', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.094178+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH1WPN6BBKRMH1740K8W', '\x26ac6bca6f5fcfe5357d5ec98dfd3bc1c952846908aeb62434e4a436ef03fefc', 'secret', 'ordered', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.101492+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH1VYA504KZXBR1HSE5N', '\x4d3b1da6169ba65d11f50a189eb9fc12487b23bc7d600929d74f955a5bf687d4', 'secret', 'completed', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.100521+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH1WPN6BBKRMH1740K8V', '\xa287dfe9ddd664bfe6c113d67283795748610ff966dcdc336e2e2e4c4508c9f4', 'secret', 'leased', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.101045+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4FFBR7FYCMAPNKBAEF', '\xc865a99361708448373588aee372cb59e062907d8a6317398649007e2313aa40', 'secret', 'replayed', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.184288+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4M83WJP79RVW7CHP4M', '\x66a943d17879b04f8cea365dfd2aac1be0f070a87e3e0d8f37d6fc543fba77d1', 'secret', 'sealed_secrets', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.189341+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4M83WJP79RVW7CHP4N', '\x828bbd2b6a9985580de4a9f4e571aca6ca0d2df2d56c7affd39a9f4e0b7e4da2', 'secret', 'lease_that_ends', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.192944+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4QVHV79GE6FM2VK1ZG', '\x60d49f8aed94ed055c831181872ec1fbd921416c735503c17f0df6c781eb13c9', 'secret', 'brought_secret', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.19391+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4NVHBSAX56FPJJ6RCY', '\xd4d6f71a8e73a9300af246701eaeb6ef1c2db72f415eca3c891722e1e6c5a52c', 'secret', 'rewind_asked_for', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.194529+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4SBGSBGXVYRTKS1PYV', '\x30aff86356085dd63dd9c4e0c3284d95ce20989f03a38343a10bc2eefbde4937', 'secret', 'paused', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.195044+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH5H00X6A6R9VXH96744', '\xf2c873c40cd5d2888623c80bad3e71d6a24d39ea1a01c42056407e7cf8e790b3', 'secret', 'set_aside', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.217857+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4TRWEJVYDH76Z7QYTP', '\xfb1a10913ce175cb6388f986827f74d6d45aac90b1451c1f1efd65c1f4dd3c24', 'secret', 'delayed', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.195019+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH50Q4B2FQHCRZCGZ16S', '\xef6fa8d23b3294ca7a2250bb9769494d4d54fb5ee9fb2a987ff29f45944fcd68', 'secret', 'filtered', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.200648+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH5H00X6A6R9VXH96743', '\x44542fb039d44fcc596162428447b73cca17976c98e9e598cddaa6e80877570f', 'secret', 'provider_body_not_applied', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.219429+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4R99QNT9SSBBWXRDEG', '\x86e616f50cff7c921d54acfe80b8490844f17faa52350d5ea75c0323833e5498', 'secret', 'rewind_under_way', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.19246+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH4SBGSBGXVYRTKS1PYT', '\xee0822a67ddb7bd65ea0c48a72267263477bf8b8cf275462f162635213a44afc', 'secret', 'keys', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.194503+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH50Q4B2FQHCRZCGZ16V', '\xef02b3fd1b1ba371852d7898a5eab0ccc2fb09037ee9150411e3984b6a7bbfcd', 'secret', 'provider_resends', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.23493+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH50Q4B2FQHCRZCGZ16T', '\x8282a24206c7f5a17a018390541688209c37624b2e3365486273ed36cc9970af', 'secret', 'disabled_workspace', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.237156+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH513Z96ENEK4037V026', '\xd76a38035df92e27f3082d92f5d7a5d36970b3c98250e1c2e0a8efc7b7577dad', 'secret', 'ticket', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.237894+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH513Z96ENEK4037V023', '\xf06ba544e9daec34d2bcca87ae927673195577833d0e8747c11a2338ede4c499', 'secret', 'outbox_and_grants', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.239381+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JHYKD79X7K5T9TSNS10Y', '\xb8308ccac7d94458c9490b612ec2654d9e8feb7b4ae5520a740076bd56486c56', 'secret', 'keys', 'default', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', NULL, '2025-11-22 06:21:12.11132+00', '2025-11-22 06:21:12.433066+00');
INSERT INTO pombo.keys VALUES ('key_01KAN3JK9VQCBVJG3V3PVEXYQE', '\x29b101b2b72d11ea4b96693113782f6d3ca22c8384a94de3669ed4935677c32e', 'secret', 'provider_body_not_applied', 'default', '{events:channel.write}', '{}', NULL, '2025-11-22 06:21:13.403864+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH52HEVDQN0Y4FYMVHCF', '\xb997b722dcd8c95f5933389bcd860f08c9a2c9a74de71b3ec421d5ba0880682c', 'secret', 'channel', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.246825+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JKG80KPWWXTMG5VTC9SF', '\x30fa1ba0bcbbb7c0a2352633130b45eecce1ae509f66cc2b85540aad03c83a36', 'secret', 'set_aside', 'default', '{events:channel.write}', '{}', NULL, '2025-11-22 06:21:13.608487+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH513Z96ENEK4037V025', '\x73d3cb83b510ec0e6f2f0a68688575715f08db89d0317ba2fe9151722edc274b', 'secret', 'deleted_subscription', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.247548+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JJKR4KFZD5D6855NNFTE', '\x7c283dd197385c2bb473b978cf527e73481260e3b6b15ac91641eed38cd54a89', 'secret', 'provider_resends', 'default', '{events:channel.write}', '{}', NULL, '2025-11-22 06:21:12.696468+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JK564CZQJNG98VKA0W4Z', '\xc691fd796a8628bd7633f73e9524cf86e9f6c9efd84d3464e4e14ea95287cb77', 'secret', 'channel', 'default', '{events:channel.write}', '{}', NULL, '2025-11-22 06:21:13.256024+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH52HEVDQN0Y4FYMVHCG', '\xe564bfad014331db162eed438559fe6c89ced25652f68879d1e012f19c9d3510', 'secret', 'accepted_not_stored', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.248062+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JHV0PR2G2BQ3BNCK2WN0', '\xc55a03c8a2d872b01c7f9abd4079b4ed685138303a5e10d599c59784a200a9e8', 'secret', 'keys', 'default', '{events:stats.read}', '{}', 2, '2025-11-22 06:21:11.904906+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JK9WWF918T8NMAJ9QFNE', '\xf9d54b1a76d8d8550258222bc62cbb6240432984fa5e82a14ea21a6521bb6190', 'publishable', 'keys', 'default', '{events:subscription.consume}', '{https://shop.example}', NULL, '2025-11-22 06:21:13.406084+00', NULL);
INSERT INTO pombo.keys VALUES ('key_01KAN3JH513Z96ENEK4037V024', '\xcbbdf43c03c705269fe27971a257201f30d7000e459b2317278a9c671513d6db', 'secret', 'idempotency_keys', 'checkout', '{events:event.publish,events:event.read,events:subscription.read,events:subscription.write,events:subscription.consume,events:dead.read,events:dead.replay,events:stats.read,events:activity.read,events:ticket.create}', '{}', 0, '2025-11-22 06:21:11.248583+00', NULL);

INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (1, '2025-11-22 06:21:13.610446+00', 'outbox_and_grants', '01KAN3JKG4FG812RHE8TZVV2QQ', 'order.paid', 'checkout', 's1', 'by-sql', '{"z": 1.10,"a":"São \u00e9 \u0000 🧀 \\","far":1e400,"long":123456789012345678901234567890}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (2, '2025-11-22 06:21:13.994371+00', 'provider_resends', '01KAN3JKW96XK4BQRC8TX3WYSG', 'message.received', 'workers', 'ana', NULL, '{"provider":"waha","identity":"provider_resends","message_id":"false_5511900000001@c.us_3A01","chat_id":"5511900000001@c.us","kind":"text","timestamp":"2026-05-28T20:26:40.000Z"}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (3, '2025-11-22 06:21:14.098936+00', 'channel', '01KAN3JKZ52X5181A6DX52J107', 'pairing.paired', 'workers', 'ana', NULL, '{"provider":"waha","identity":"channel","state":"paired","previous_state":null}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (4, '2025-11-22 06:21:14.099048+00', 'provider_resends', '01KAN3JKZJETX6J9X6H2ZE45W0', 'message.received', 'workers', 'ana', NULL, '{"provider":"waha","identity":"provider_resends","message_id":"false_100000000000001@lid_3A02","chat_id":"5511900000001@c.us","kind":"text","timestamp":"2026-05-28T20:26:40.000Z"}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (5, '2025-11-22 06:21:14.181756+00', 'provider_resends', '01KAN3JM24V3N4KM96Y2ZY4KBG', 'message.status', 'workers', 'ana', NULL, '{"provider":"waha","identity":"provider_resends","message_id":"true_5511900000001@c.us_3A03","chat_id":"5511900000001@c.us","kind":null,"timestamp":null,"status":"delivered"}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (6, '2025-11-22 06:21:14.267931+00', 'provider_resends', '01KAN3JM4K3KJEGRTJVWD5YE63', 'waha.message.reaction', 'workers', 'ana', NULL, '{"provider":"waha","identity":"provider_resends","id":"r1","chat_id":null}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (8, '2025-11-22 06:21:14.402728+00', 'provider_resends', '01KAN3JM925BTFGQG346G3K7ZX', 'waha.presence.update', 'workers', 'ana', NULL, '{"provider":"waha","identity":"provider_resends","id":"5511900000001@c.us","chat_id":null}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (9, '2025-11-22 06:21:14.422348+00', 'provider_resends', '01KAN3JM9NW0S9X302G7NZX103', 'message.received', 'workers', 'ana', NULL, '{"provider":"meta","identity":"provider_resends","message_id":"794adee0376af6a1","chat_id":"5511900000003","kind":"text","timestamp":"2026-05-28T20:26:40.000Z"}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (10, '2025-11-22 06:21:14.540314+00', 'provider_resends', '01KAN3JMDBVJH479HV0V4P3TTA', 'message.status', 'workers', 'ana', NULL, '{"provider":"meta","identity":"provider_resends","message_id":"d695c18f10658f59","chat_id":"5511900000003","kind":null,"timestamp":"2026-05-28T20:26:40.000Z","status":"read"}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (11, '2025-11-22 06:21:14.619276+00', 'provider_resends', '01KAN3JMFT865XW6HJJCEXJGNT', 'meta.account_update', 'workers', 'ana', NULL, '{"provider":"meta","identity":"provider_resends","id":null}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (12, '2025-11-22 06:21:14.648746+00', 'provider_resends', '01KAN3JMGRCFMHFZHA51AFG711', 'billing.payment_received', 'workers', 'ana', NULL, '{"provider":"asaas","identity":"provider_resends","provider_event_id":"evt_9c1e&4f5e98bd5ea523b7","object":"payment","id":"obj_1","status":"RECEIVED","value":null,"due_date":null,"external_reference":null}');
INSERT INTO pombo.outbox OVERRIDING SYSTEM VALUE VALUES (13, '2025-11-22 06:21:14.694155+00', 'provider_resends', '01KAN3JMJ5PVF83F383MHS3TF7', 'billing.payment_received', 'workers', 'ana', NULL, '{"provider":"asaas","identity":"provider_resends","provider_event_id":null,"object":"payment","id":"obj_1","status":"RECEIVED","value":null,"due_date":null,"external_reference":null}');

INSERT INTO pombo.policy VALUES (true, '7 days', '');

INSERT INTO pombo.provider_receipts VALUES ('\x05f31cf1ac94439d224b2dafa2ded0892f5582f1bbbd200873b076774492d78d', 'provider_resends', 'ana', '01KAN3JKW96XK4BQRC8TX3WYSG', false, '2025-11-22 06:21:13.990975+00');
INSERT INTO pombo.provider_receipts VALUES ('\xccde3f55687736ccaa29e11d157d69f34766e6f3a9a2632a4f5f4933b7b33999', 'channel', 'ana', '01KAN3JKZ52X5181A6DX52J107', false, '2025-11-22 06:21:14.083429+00');
INSERT INTO pombo.provider_receipts VALUES ('\xf8d3f658a6673a1a0b813b080da068c07910787323396abcba97b7fd63d8bdc6', 'provider_resends', 'ana', '01KAN3JKZJETX6J9X6H2ZE45W0', false, '2025-11-22 06:21:14.083429+00');
INSERT INTO pombo.provider_receipts VALUES ('\xe4ff2fdac38841712a7d777c6ad5372a62675be4e4913f4a9e8c3a176cbfbd97', 'provider_resends', 'ana', '01KAN3JM24V3N4KM96Y2ZY4KBG', false, '2025-11-22 06:21:14.17969+00');
INSERT INTO pombo.provider_receipts VALUES ('\x395d9fc3bd897201a82d7c11398ff1c500711ffed87d80b466034b717e9a672a', 'provider_resends', 'ana', '01KAN3JM4K3KJEGRTJVWD5YE63', false, '2025-11-22 06:21:14.257873+00');
INSERT INTO pombo.provider_receipts VALUES ('\x8614e16749530d0b2da129c91739cf6bd3a1c38974e1d8199446c056bc594f96', 'provider_resends', 'ana', '01KAN3JM925BTFGQG346G3K7ZX', false, '2025-11-22 06:21:14.401169+00');
INSERT INTO pombo.provider_receipts VALUES ('\x81a850f22977b5717958a8059638a9df86012496e34273d7b614ba89bb419802', 'provider_resends', 'ana', '01KAN3JM9NW0S9X302G7NZX103', false, '2025-11-22 06:21:14.421034+00');
INSERT INTO pombo.provider_receipts VALUES ('\xdd42bc5959cc1534399b729cf50c79772ca3fadfc3cc426ca01af23260e909c6', 'provider_resends', 'ana', '01KAN3JMDBVJH479HV0V4P3TTA', false, '2025-11-22 06:21:14.538981+00');
INSERT INTO pombo.provider_receipts VALUES ('\xcc115a69031c59974b0e9cc57f199281411c49a5f42fb171f788866c40d28e29', 'provider_resends', 'ana', '01KAN3JMFT865XW6HJJCEXJGNT', false, '2025-11-22 06:21:14.613315+00');
INSERT INTO pombo.provider_receipts VALUES ('\xc65e8937ef2b442ad64e185c0b624407bec82afe84b114415c9449ac20ea1da0', 'provider_resends', 'ana', '01KAN3JMGRCFMHFZHA51AFG711', false, '2025-11-22 06:21:14.64735+00');
INSERT INTO pombo.provider_receipts VALUES ('\x8fb61aa4f996c00dbc06b2c8b647d5d1abea516da2b6784c239f1d6405067744', 'provider_resends', 'ana', '01KAN3JMJ5PVF83F383MHS3TF7', false, '2025-11-22 06:21:14.692764+00');

INSERT INTO pombo.queues VALUES ('sub_01KAN3JHSDRAQTZDBA53PSYDJC', 'brought_secret', true, false, 5, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ04N4B21GFSCMRFYT7F', 'provider_resends', false, false, NULL, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHV9VKMZB8KV60VEB84N', 'dead', true, false, 1, false, 0, 1, 2, 2, '2025-11-22 06:21:25.780768+00', 0, 0, 0, 1, 0, 1, 1);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHW5Y77RK262GV9SB5HM', 'sealed_secrets', true, false, 100, false, 1, 1, 2, 1, '2025-11-22 06:21:16.740905+00', 1, 0, 0, 2, 1, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHN3CRE4131RP6AYYTFN', 'pending', false, false, NULL, false, 0, 3, 0, 0, NULL, 3, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHRH2ZSRHZARN149J7ZJ', 'scheduled', false, false, NULL, false, 0, 2, 0, 0, '2025-11-22 06:21:17.026+00', 0, 2, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHS4F6E67AS12E7CQ4F6', 'replayed', false, false, 1, false, 0, 2, 1, 2, '2025-11-22 06:26:13.411941+00', 1, 0, 0, 1, 0, 1, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ04N4B21GFSCMRFYT7E', 'disabled_workspace', false, false, NULL, false, 0, 1, 0, 0, NULL, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ08GFSGCKT22HNXS4V5', 'outbox_and_grants', false, false, NULL, false, 0, 1, 0, 0, NULL, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHTP9YXGEGRGQRTB3WKD', 'completed', false, false, NULL, false, 0, 1, 1, 2, '2025-11-22 06:21:43.501302+00', 0, 0, 1, 1, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHSEEHXCE7KSN5T6K297', 'paused', true, false, 5, true, 0, 2, 0, 0, NULL, 2, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHRGN62XRY6E6R6RTRP2', 'leased', false, false, NULL, false, 0, 3, 1, 4, '2025-11-22 06:26:13.294328+00', 3, 0, 0, 3, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHS4F6E67AS12E7CQ4F7', 'lease_that_ends', false, false, NULL, false, 0, 1, 1, 2, '2025-11-22 06:21:18.409516+00', 1, 0, 0, 1, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHX9TT24GE3TR923ABB8', 'delayed', false, false, NULL, false, 0, 2, 1, 3, '2025-11-22 06:21:15.851556+00', 2, 0, 0, 2, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ1NADS281TX8SQ3AFA4', 'accepted_not_stored', false, false, NULL, false, 0, 4, 0, 0, NULL, 2, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ1PQ747BNABMS5M5PAS', 'channel', false, false, NULL, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JKHP0C0XDFTN6JQV579G', 'keys', false, false, NULL, false, 0, 1, 0, 0, NULL, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ5KJGVT6C3XGH2DCY0R', 'set_aside', false, false, NULL, false, 0, 1, 0, 0, NULL, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JK5CZPPSPRY7SNQ3YDX3', 'rewind_asked_for', false, false, NULL, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JHVNCTEJ8X5FC430P2RY', 'ordered', false, true, NULL, false, 0, 4, 1, 5, '2025-11-22 06:26:13.628469+00', 4, 0, 0, 1, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JKH351K2ZG2S0PCB0PA8', 'filtered', false, false, NULL, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JJ9GCTK11SNY31ZSXNCZ', 'provider_body_not_applied', false, false, NULL, false, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO pombo.queues VALUES ('sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', 'rewind_under_way', false, false, NULL, false, 0, 4, 5, 3, '2025-11-22 06:21:46.044544+00', 1, 0, 1, 1, 0, 0, 0);

INSERT INTO pombo.rewinds OVERRIDING SYSTEM VALUE VALUES (1, 'sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', '01KAN3JHXA2KP43Q9106HA0001', '01KAN3JKF2', 0);
INSERT INTO pombo.rewinds OVERRIDING SYSTEM VALUE VALUES (2, 'sub_01KAN3JK5CZPPSPRY7SNQ3YDX3', '01DXF6DT00', '01KAN3JP4C', NULL);

INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHN3CRE4131RP6AYYTFN', 'pending', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:11.780637+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHRGN62XRY6E6R6RTRP2', 'leased', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:11.89514+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHRH2ZSRHZARN149J7ZJ', 'scheduled', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:11.895419+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHS4F6E67AS12E7CQ4F6', 'replayed', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":1}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:11.937515+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHS4F6E67AS12E7CQ4F7', 'lease_that_ends', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:11.931382+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHSDRAQTZDBA53PSYDJC', 'brought_secret', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"webhook","url":"http://receiver.invalid/hook/brought_secret","ordered":false,"timeout_seconds":10.0,"max_in_flight":32,"rate_per_second":null,"retry":{"max_attempts":5,"initial_seconds":10.0,"max_seconds":600.0},"headers":["X-Team"]}}', '\x674141414141427049565a58334c614a6f754a7a676d4c6b505f36336d38737053303744715961394b775161466237466968396576774f6b365a32567930776c4d35597039426334634f417a574f50593142595774684d314b56424255706f6a6e4669416e565845754c70477863546b594c4a33635f337162533355536d703941496c58317449583443445f', NULL, '\x674141414141427049565a584a3273437050757164424a7131393051793165585961337a67467a48376b4f456f7956464f43762d6d4e5070774648366c354136794b727359765f4c6c35417a61746445756f76776c793065376e534b356e79344b596a6d4a6735665352505a6762654e496e71493538673d', NULL, false, '2025-11-22 06:21:11.952361+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHSEEHXCE7KSN5T6K297', 'paused', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"webhook","url":"http://receiver.invalid/hook/paused","ordered":false,"timeout_seconds":10.0,"max_in_flight":1,"rate_per_second":50.0,"retry":{"max_attempts":5,"initial_seconds":10.0,"max_seconds":600.0},"headers":[]}}', '\x674141414141427049565a58723758515a533754716564735a30316d58794e37735763347a6e4f38775749447332454f4c2d69345f5a5642677a6e352d7575616345367657376b4d4745757673463344716473614648526159554d3135657478334d4f78676f48743339617372773558517941324e5874595232487561354478486c4868716c786a67717a6b765a4838567578556f525347585248596446457359773d3d', NULL, NULL, NULL, true, '2025-11-22 06:21:11.969077+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHV9VKMZB8KV60VEB84N', 'dead', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"webhook","url":"http://receiver.invalid/hook/dead","ordered":false,"timeout_seconds":10.0,"max_in_flight":32,"rate_per_second":null,"retry":{"max_attempts":1,"initial_seconds":10.0,"max_seconds":600.0},"headers":[]}}', '\x674141414141427049565a5857345034307a594f63523939765a6a6f78636a566279493668706e6c437261364a6f636369613168626e5835614150303958476c7374456c746543504a584532387053456d75345276727a52506639714b59417261513932303733535631716272563875773537526a724f6e6c557a546357356774344a6c51366c54425a78356e7a526b594b7936495a534f36726943556c4a3536413d3d', NULL, NULL, NULL, true, '2025-11-22 06:21:11.97877+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ04N4B21GFSCMRFYT7F', 'provider_resends', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.118236+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ04N4B21GFSCMRFYT7E', 'disabled_workspace', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.127768+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHTP9YXGEGRGQRTB3WKD', 'completed', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.172383+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ08GFSGCKT22HNXS4V5', 'outbox_and_grants', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.191169+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHX9TT24GE3TR923ABB8', 'delayed', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.24193+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ1NADS281TX8SQ3AFA4', 'accepted_not_stored', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.270771+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ1PQ747BNABMS5M5PAS', 'channel', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.307745+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ5KJGVT6C3XGH2DCY0R', 'set_aside', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.308041+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHVNCTEJ8X5FC430P2RY', 'ordered', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":true,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.304152+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JJ9GCTK11SNY31ZSXNCZ', 'provider_body_not_applied', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:12.420431+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JHW5Y77RK262GV9SB5HM', 'sealed_secrets', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"webhook","url":"http://receiver.invalid/hook/sealed_secrets","ordered":false,"timeout_seconds":10.0,"max_in_flight":32,"rate_per_second":null,"retry":{"max_attempts":100,"initial_seconds":1.0,"max_seconds":2.0},"headers":["Authorization"]}}', '\x674141414141427049565a594c4e71494b2d427868746437456d4a424270656578364636444945616647395a32374f4f30426b424d5636656b4544634878676852473863316d5f4e3333524d39484f5f545f534c397972574f705367456f32415a6c634c53504a4b783459476a7632746476326c717a72334c6e6c59595f684236522d5a65436530505f2d7153693031693872796f396c37546e2d725956414b61773d3d', '\x674141414141427049565a59385475453341593549746c2d48442d427056432d484275324434723751376b4a4e6530383736626166504b376931306436443576784231514978356e32556b397657675a773674754c436b4f41417057547172714e457a676e4e374a2d55736355315158534f74446a69325571426b44725273777a755a74433035636e6d796e636254615645356557425338384a756f5135463861673d3d', '\x674141414141427049565a5947646b4e53317268337a3253716a4d757773696364366464396c4b506c385068594a45513230453170476d423674685538656e364f4c3675443869776f7175535434474142705a72716f67727166554f31685768317458525975394d68614d654d534d7446413141414d77314a615547394c68696e387552684f3836542d4f36', '2025-11-23 06:21:12.513734+00', true, '2025-11-22 06:21:12.193593+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', 'rewind_under_way', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:13.296325+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JK5CZPPSPRY7SNQ3YDX3', 'rewind_asked_for', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:13.296595+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JKH351K2ZG2S0PCB0PA8', 'filtered', '{"types":["order.*"],"name":"Grandes","filter":"event.data.amount >= 100","delivery":{"mode":"pull","ordered":false,"lease_seconds":30,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:13.670136+00');
INSERT INTO pombo.subscriptions VALUES ('sub_01KAN3JKHP0C0XDFTN6JQV579G', 'keys', '{"types":["*"],"name":null,"filter":null,"delivery":{"mode":"websocket","ordered":false,"lease_seconds":60,"retry":{"max_attempts":null}}}', NULL, NULL, NULL, NULL, false, '2025-11-22 06:21:13.682954+00');

INSERT INTO pombo.tickets VALUES ('\x7dd261d754f1c6186058659a18676bfde4c2ee383eda4ec97f824c137efa0756', 'key_01KAN3JH513Z96ENEK4037V026', 'ana', '{order.*}', '2025-11-22 07:21:12.189526+00');

INSERT INTO pombo.usage VALUES ('deleted_subscription', '2025-11-22', 'sub_01KAN3JJ0QKK9QCAGQZDX2KR8W', 1);
INSERT INTO pombo.usage VALUES ('completed', '2025-11-22', 'sub_01KAN3JHTP9YXGEGRGQRTB3WKD', 1);
INSERT INTO pombo.usage VALUES ('rewind_under_way', '2025-11-22', 'sub_01KAN3JK5CZPPSPRY7SNQ3YDX2', 1);

INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('pending', 1, 'Padaria São João', false, '2025-11-22 06:21:10.235773+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('dead', 2, 'Padaria São João', false, '2025-11-22 06:21:10.537239+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('completed', 3, 'Padaria São João', false, '2025-11-22 06:21:10.539557+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('scheduled', 4, 'Padaria São João', false, '2025-11-22 06:21:10.538157+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('ordered', 5, 'Padaria São João', false, '2025-11-22 06:21:10.499438+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('leased', 6, 'Padaria São João', false, '2025-11-22 06:21:10.50129+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('delayed', 7, 'Padaria São João', false, '2025-11-22 06:21:10.541778+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('replayed', 8, 'Padaria São João', false, '2025-11-22 06:21:10.605637+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('rewind_asked_for', 9, 'Padaria São João', false, '2025-11-22 06:21:10.60756+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('lease_that_ends', 11, 'Padaria São João', false, '2025-11-22 06:21:10.539713+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('paused', 10, 'Padaria São João', false, '2025-11-22 06:21:10.545526+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('brought_secret', 12, 'Padaria São João', false, '2025-11-22 06:21:10.612752+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('rewind_under_way', 13, 'Padaria São João', false, '2025-11-22 06:21:10.612794+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('sealed_secrets', 14, 'Padaria São João', false, '2025-11-22 06:21:10.613627+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('filtered', 15, 'Padaria São João', false, '2025-11-22 06:21:10.607301+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('keys', 16, 'Padaria São João', false, '2025-11-22 06:21:10.626716+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('deleted_subscription', 18, 'Padaria São João', false, '2025-11-22 06:21:10.62655+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('ticket', 19, 'Padaria São João', false, '2025-11-22 06:21:10.639931+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('accepted_not_stored', 20, 'Padaria São João', false, '2025-11-22 06:21:10.64065+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('channel', 21, 'Padaria São João', false, '2025-11-22 06:21:10.642369+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('idempotency_keys', 22, 'Padaria São João', false, '2025-11-22 06:21:10.642588+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('provider_resends', 23, 'Padaria São João', false, '2025-11-22 06:21:10.642961+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('outbox_and_grants', 24, 'Padaria São João', false, '2025-11-22 06:21:10.643281+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('provider_body_not_applied', 25, 'Padaria São João', false, '2025-11-22 06:21:10.644063+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('set_aside', 26, 'Padaria São João', false, '2025-11-22 06:21:10.655576+00');
INSERT INTO pombo.workspaces OVERRIDING SYSTEM VALUE VALUES ('disabled_workspace', 17, 'Padaria São João', true, '2025-11-22 06:21:10.633057+00');

SELECT pg_catalog.setval('pombo.dead_letters_number_seq', 2, true);

SELECT pg_catalog.setval('pombo.outbox_number_seq', 13, true);

SELECT pg_catalog.setval('pombo.rewinds_id_seq', 2, true);

SELECT pg_catalog.setval('pombo.workspaces_number_seq', 26, true);

ALTER TABLE ONLY pombo._yoyo_log
    ADD CONSTRAINT _yoyo_log_pkey PRIMARY KEY (id);

ALTER TABLE ONLY pombo._yoyo_migration
    ADD CONSTRAINT _yoyo_migration_pkey PRIMARY KEY (migration_hash);

ALTER TABLE ONLY pombo._yoyo_version
    ADD CONSTRAINT _yoyo_version_pkey PRIMARY KEY (version);

ALTER TABLE ONLY pombo.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (workspace, id);

ALTER TABLE ONLY pombo.activity_20251122
    ADD CONSTRAINT activity_20251122_pkey PRIMARY KEY (workspace, id);

ALTER TABLE ONLY pombo.backlog
    ADD CONSTRAINT backlog_pkey PRIMARY KEY (subscription, first_id);

ALTER TABLE ONLY pombo.channels
    ADD CONSTRAINT channels_pkey PRIMARY KEY (provider, identity);

ALTER TABLE ONLY pombo.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (event_id, subscription);

ALTER TABLE ONLY pombo.dead_outbox
    ADD CONSTRAINT dead_outbox_pkey PRIMARY KEY (number);

ALTER TABLE ONLY pombo.discarded
    ADD CONSTRAINT discarded_pkey PRIMARY KEY (subscription);

ALTER TABLE ONLY pombo.event_types
    ADD CONSTRAINT event_types_pkey PRIMARY KEY (workspace, type);

ALTER TABLE ONLY pombo.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (workspace);

ALTER TABLE ONLY pombo.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (account_number, key);

ALTER TABLE ONLY pombo.keys
    ADD CONSTRAINT keys_hash_key UNIQUE (hash);

ALTER TABLE ONLY pombo.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY pombo.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (number);

ALTER TABLE ONLY pombo.policy
    ADD CONSTRAINT policy_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY pombo.provider_receipts
    ADD CONSTRAINT provider_receipts_pkey PRIMARY KEY (digest, workspace);

ALTER TABLE ONLY pombo.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (subscription);

ALTER TABLE ONLY pombo.rewinds
    ADD CONSTRAINT rewinds_pkey PRIMARY KEY (id);

ALTER TABLE ONLY pombo.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY pombo.tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY pombo.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (workspace, day, subscription);

ALTER TABLE ONLY pombo.workspaces
    ADD CONSTRAINT workspaces_number_key UNIQUE (number);

ALTER TABLE ONLY pombo.workspaces
    ADD CONSTRAINT workspaces_pkey PRIMARY KEY (id);

ALTER TABLE ONLY pombo.yoyo_lock
    ADD CONSTRAINT yoyo_lock_pkey PRIMARY KEY (locked);

CREATE INDEX attempts_by_event ON ONLY pombo.attempts USING btree (tick);

CREATE INDEX attempts_20251122_tick_idx ON pombo.attempts_20251122 USING btree (tick);

CREATE INDEX backlog_age ON pombo.backlog USING btree (subscription, queued_at) WHERE (state = ANY (ARRAY['ready'::pombo.delivery_state, 'leased'::pombo.delivery_state, 'delayed'::pombo.delivery_state]));

CREATE INDEX backlog_due ON pombo.backlog USING btree (subscription, due_at, "position") WHERE (due_at IS NOT NULL);

CREATE INDEX backlog_line ON pombo.backlog USING btree (ordering_key, subscription, "position") WHERE ((ordering_key IS NOT NULL) AND (state <> 'scheduled'::pombo.delivery_state));

CREATE INDEX backlog_ready ON pombo.backlog USING btree (subscription, live, "position", first_id) WHERE (state = 'ready'::pombo.delivery_state);

CREATE INDEX channels_by_workspace ON pombo.channels USING btree (workspace, provider, identity);

CREATE INDEX dead_letters_by_age ON pombo.dead_letters USING btree (subscription, dead_at, number);

CREATE UNIQUE INDEX events_by_account ON ONLY pombo.events USING btree (account_id, id);

CREATE UNIQUE INDEX events_20251122_account_id_id_idx ON pombo.events_20251122 USING btree (account_id, id);

CREATE INDEX events_by_seq ON ONLY pombo.events USING btree (account_number, seq);

CREATE INDEX events_20251122_account_number_seq_idx ON pombo.events_20251122 USING btree (account_number, seq);

CREATE INDEX events_by_seat ON ONLY pombo.events USING btree ((((seat_id || ' '::text) || type)), account_number, id) WHERE (seat_id IS NOT NULL);

CREATE INDEX events_20251122_expr_account_number_id_idx ON pombo.events_20251122 USING btree ((((seat_id || ' '::text) || type)), account_number, id) WHERE (seat_id IS NOT NULL);

CREATE INDEX events_by_type ON ONLY pombo.events USING btree (type, account_number, id);

CREATE INDEX events_20251122_type_account_number_id_idx ON pombo.events_20251122 USING btree (type, account_number, id);

CREATE INDEX idempotency_keys_by_age ON pombo.idempotency_keys USING btree (claimed_at);

CREATE INDEX provider_receipts_by_age ON pombo.provider_receipts USING btree (received_at);

CREATE INDEX queues_by_workspace ON pombo.queues USING btree (workspace);

CREATE INDEX rewinds_by_subscription ON pombo.rewinds USING btree (subscription);

CREATE INDEX subscriptions_by_workspace ON pombo.subscriptions USING btree (workspace, id);

CREATE INDEX tickets_by_expiry ON pombo.tickets USING btree (expires_at);

ALTER INDEX pombo.activity_pkey ATTACH PARTITION pombo.activity_20251122_pkey;

ALTER INDEX pombo.attempts_by_event ATTACH PARTITION pombo.attempts_20251122_tick_idx;

ALTER INDEX pombo.events_by_account ATTACH PARTITION pombo.events_20251122_account_id_id_idx;

ALTER INDEX pombo.events_by_seq ATTACH PARTITION pombo.events_20251122_account_number_seq_idx;

ALTER INDEX pombo.events_by_seat ATTACH PARTITION pombo.events_20251122_expr_account_number_id_idx;

ALTER INDEX pombo.events_by_type ATTACH PARTITION pombo.events_20251122_type_account_number_id_idx;

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON pombo.events FOR EACH STATEMENT EXECUTE FUNCTION pombo.refuse_change();

CREATE TRIGGER append_only_partitions BEFORE DELETE OR UPDATE ON pombo.events FOR EACH ROW EXECUTE FUNCTION pombo.refuse_change();

CREATE CONSTRAINT TRIGGER stamp_commit AFTER INSERT ON pombo.outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pombo.stamp_commit();

ALTER TABLE ONLY pombo.channels
    ADD CONSTRAINT channels_workspace_fkey FOREIGN KEY (workspace) REFERENCES pombo.workspaces(id);

ALTER TABLE ONLY pombo.heads
    ADD CONSTRAINT heads_workspace_fkey FOREIGN KEY (workspace) REFERENCES pombo.workspaces(id);

ALTER TABLE ONLY pombo.keys
    ADD CONSTRAINT keys_workspace_fkey FOREIGN KEY (workspace) REFERENCES pombo.workspaces(id);

ALTER TABLE ONLY pombo.queues
    ADD CONSTRAINT queues_subscription_fkey FOREIGN KEY (subscription) REFERENCES pombo.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY pombo.rewinds
    ADD CONSTRAINT rewinds_subscription_fkey FOREIGN KEY (subscription) REFERENCES pombo.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY pombo.subscriptions
    ADD CONSTRAINT subscriptions_workspace_fkey FOREIGN KEY (workspace) REFERENCES pombo.workspaces(id);

ALTER TABLE ONLY pombo.tickets
    ADD CONSTRAINT tickets_key_id_fkey FOREIGN KEY (key_id) REFERENCES pombo.keys(id);

GRANT USAGE ON SCHEMA pombo TO pg_signal_backend;

REVOKE ALL ON FUNCTION pombo.record_event(workspace text, type text, data json, source text, seat text, idempotency_key text) FROM PUBLIC;
GRANT ALL ON FUNCTION pombo.record_event(workspace text, type text, data json, source text, seat text, idempotency_key text) TO pg_signal_backend;

REVOKE ALL ON FUNCTION pombo.stamp_commit() FROM PUBLIC;

-- What processes of schema versions 1 and 2 call, in terms of today's functions. These go when `OLDEST_CODE_VERSION` rises.

-- Their routing would ignore a subscription's customer. They take this error for an outage, and keep their events.
CREATE OR REPLACE FUNCTION pombo.refuse_if_too_old() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT oldest_code_version FROM pombo.schema_version) > 2 THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'there are customers, brokers or erasures: upgrade this processor';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION pombo.store(
    workspace_ text, routed_under bigint, announced bigint, routes jsonb, offers jsonb, token bigint,
    id_lines bytea, times_ms bytea, type_lines bytea, seats bytea, sources bytea,
    idempotency_keys bytea, ordering_keys bytea, deliver_ats bytea, payloads bytea,
    OUT locked boolean, OUT stale boolean, OUT existing text[], OUT head_seq bigint, OUT leased text[]
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pombo.refuse_if_too_old();
    SELECT s.locked, s.stale, s.existing, s.head_seq, s.leased INTO locked, stale, existing, head_seq, leased
    FROM pombo.store(workspace_, routed_under, announced, routes, offers, token, id_lines, times_ms, type_lines, seats, sources,
                     idempotency_keys, ordering_keys, deliver_ats, payloads, NULL, NULL, NULL, NULL) s;
END $$;

CREATE OR REPLACE FUNCTION pombo.nack(subscription_ text, ids text[], leases bigint[], delay_seconds float8)
RETURNS integer LANGUAGE sql AS $$
    SELECT pombo.nack(subscription_, ids, leases, delay_seconds, NULL)
$$;

-- Its callers know no breaker, whose probes then go on the default delays.
CREATE OR REPLACE FUNCTION pombo.settle(
    subscription_ text, ids text[], leases bigint[], errors text[], delays_seconds float8[],
    times_ms bigint[], durations_ms integer[], statuses smallint[], responses text[]
) RETURNS void LANGUAGE sql AS $$
    SELECT pombo.settle(subscription_, ids, leases, errors, delays_seconds, times_ms, durations_ms, statuses, responses,
                        NULL, ARRAY(SELECT unnest(statuses) IN (400, 413, 415, 422)), NULL, '{10, 600}')
$$;

CREATE OR REPLACE FUNCTION pombo.lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8, token bigint,
    OUT current_revision integer, OUT leased_chunks json, OUT event_ids text, OUT types bytea, OUT envelopes bytea,
    OUT next_due_seconds float8
) LANGUAGE sql AS $$
    SELECT current_revision, leased_chunks, event_ids, types, envelopes, next_due_seconds
    FROM pombo.lease(subscription_, known_revision, most, ahead, seconds, token, false)
$$;

CREATE OR REPLACE FUNCTION pombo.ack_and_lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8, token bigint,
    acked_ids text[], acked_leases bigint[],
    OUT acked_chunks json, OUT current_revision integer, OUT leased_chunks json, OUT event_ids text, OUT types bytea,
    OUT envelopes bytea, OUT next_due_seconds float8
) LANGUAGE sql AS $$
    SELECT acked_chunks, current_revision, leased_chunks, event_ids, types, envelopes, next_due_seconds
    FROM pombo.ack_then_lease(subscription_, known_revision, most, ahead, seconds, token, acked_ids, acked_leases)
$$;

CREATE OR REPLACE FUNCTION pombo.tick(id text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT pombo.id_bucket(id) $$;

CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pombo.envelope(ROW(e.seq, e.occurred_at, e.account_number, e.id, e.account_id, e.type, e.seat_id, e.source,
                              e.idempotency_key, e.ordering_key, e.deliver_at, e.payload, e.head, e.customer, e.traceparent)::pombo.stored_events)
$$;

CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.event_rows) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pombo.envelope(ROW(e.seq, e.occurred_at, e.account_number, e.id, e.account_id, e.type, e.seat_id, e.source,
                              e.idempotency_key, e.ordering_key, e.deliver_at, e.payload, e.head, NULL, NULL)::pombo.stored_events)
$$;

CREATE OR REPLACE FUNCTION pombo.events_by_id(workspace_ text, ids text[]) RETURNS SETOF pombo.event_rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT seq, occurred_at, account_number, id, account_id, type, seat_id, source, idempotency_key, ordering_key, deliver_at,
           payload, head
    FROM pombo.events_with_ids(workspace_, ids);
END $$;

CREATE OR REPLACE FUNCTION pombo.events_after(workspace_ text, after_seq bigint, most integer) RETURNS SETOF pombo.event_rows
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT seq, occurred_at, account_number, id, account_id, type, seat_id, source, idempotency_key, ordering_key, deliver_at,
           payload, head
    FROM pombo.events_following(workspace_, after_seq, most);
END $$;

CREATE OR REPLACE FUNCTION pombo.lines(bytea) RETURNS text[] LANGUAGE sql STABLE AS $$ SELECT pombo.text_column($1) $$;

CREATE OR REPLACE FUNCTION pombo.run_of(subscription_ text, id text) RETURNS SETOF pombo.backlog LANGUAGE sql STABLE AS $$
    SELECT * FROM pombo.chunk_of(subscription_, id)
$$;

CREATE OR REPLACE FUNCTION pombo.give_back(subscription_ text, ids_ text[], leases bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pombo.release(subscription_, ids_, leases);
END $$;

CREATE OR REPLACE FUNCTION pombo.release_due(subscription_ text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pombo.promote_due(subscription_);
END $$;

CREATE OR REPLACE FUNCTION pombo.lease(
    subscription_ text, known_revision integer, most integer, ahead integer, seconds float8,
    OUT current_revision integer, OUT token bigint, OUT leased_runs json, OUT envelopes bytea,
    OUT next_due_seconds float8
) LANGUAGE plpgsql AS $$
BEGIN
    token := extract(epoch FROM clock_timestamp()) * 1e6;
    -- Its caller would ignore these settings. One that is added just now changes the revision, which `lease` checks.
    IF EXISTS (SELECT FROM pombo.subscription_extensions WHERE subscription = subscription_) THEN
        most := 0;
    END IF;
    SELECT l.current_revision, l.leased_chunks, l.envelopes, l.next_due_seconds
    INTO current_revision, leased_runs, envelopes, next_due_seconds
    FROM pombo.lease(subscription_, known_revision, most, ahead, seconds, token) l;
END $$;

CREATE OR REPLACE FUNCTION pombo.store(
    workspace_ text, routed_under bigint, routes jsonb, offers jsonb,
    id_lines bytea, times_ms bytea, type_lines bytea, seats bytea, sources bytea,
    idempotency_keys bytea, ordering_keys bytea, deliver_ats bytea, payloads bytea, envelope_heads bytea,
    OUT stale boolean, OUT existing text[], OUT head_seq bigint, OUT leased text[], OUT token bigint
) LANGUAGE plpgsql AS $$
BEGIN
    token := extract(epoch FROM clock_timestamp()) * 1e6;
    PERFORM FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    offers := offers - ARRAY(SELECT offered FROM jsonb_object_keys(offers) offered
                             WHERE EXISTS (SELECT FROM pombo.subscription_extensions WHERE subscription = offered));
    SELECT s.stale, s.existing, s.head_seq, s.leased INTO stale, existing, head_seq, leased
    FROM pombo.store(workspace_, routed_under, 0, routes, offers, token, id_lines, times_ms, type_lines, seats, sources,
                     idempotency_keys, ordering_keys, deliver_ats, payloads) s;
END $$;

CREATE OR REPLACE FUNCTION pombo.rewind_step(
    rewind bigint, subscription_ text, from_id text, to_id text, ids_ text[], keys text[], dues timestamptz[]
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    PERFORM pombo.refuse_if_too_old();
    -- Once `rewind_page` has begun with a rewind, this one would queue its events twice.
    UPDATE pombo.rewinds SET after_id = coalesce(to_id, after_id)
    WHERE id = rewind_step.rewind AND after_id = from_id AND NOT EXISTS (SELECT FROM pombo.rewind_cursors c WHERE c.rewind = id);
    IF FOUND THEN
        DELETE FROM pombo.rewinds WHERE id = rewind_step.rewind AND to_id IS NULL;
        PERFORM pombo.enqueue_again(q, ids_, keys, dues);
    END IF;
END $$;

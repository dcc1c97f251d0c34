-- Adds deliveries at the end of the queue. None of them may be pending already.
CREATE OR REPLACE FUNCTION pombo.enqueue_now(
    q pombo.queues, ids_ text[], keys text[], envelopes text[], since timestamptz, fresh boolean
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
BEGIN
    IF q.ordered OR envelopes IS NOT NULL THEN
        INSERT INTO pombo.backlog
            (subscription, first_id, ids, position, queued_at, attempts, live, ordering_key, envelope, state)
        SELECT q.subscription, id, ARRAY[id], q.last_position + n, since, 0, fresh, key, envelope,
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
        SELECT q.subscription, chunk[1], chunk, q.last_position + place, since, 0, fresh, 'ready' FROM pombo.chunks_of(ids_);
    END IF;
    q.last_position := q.last_position + cardinality(ids_);
    q.depth := q.depth + cardinality(ids_);
    RETURN q;
END $$;

-- Queues a route's events: those with a due time as scheduled, the others at once.
CREATE OR REPLACE FUNCTION pombo.enqueue_or_schedule(
    q pombo.queues, ids_ text[], keys text[], dues timestamptz[], since timestamptz, fresh boolean
) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    added integer;
    scheduled_before bigint;
BEGIN
    -- What has come due goes ahead of later events of its key, however late the timers are looked at.
    WHILE q.ordered AND q.scheduled > 0 AND q.next_due_at <= now() AND q.scheduled IS DISTINCT FROM scheduled_before LOOP
        scheduled_before := q.scheduled;
        q := pombo.promote(q, only_scheduled => true);
    END LOOP;
    IF dues IS NOT NULL THEN
        INSERT INTO pombo.backlog
            (subscription, first_id, ids, position, queued_at, due_at, attempts, live, ordering_key, state)
        SELECT q.subscription, id, ARRAY[id], q.last_position + n, due, due, 0, fresh, key, 'scheduled'
        FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n) WHERE due > now();
        GET DIAGNOSTICS added = ROW_COUNT;
        q.scheduled := q.scheduled + added;
        q.last_position := q.last_position + cardinality(ids_);
        q.next_due_at := least(q.next_due_at, (SELECT min(due) FROM unnest(dues) due WHERE due > now()));

        SELECT array_agg(id ORDER BY n), array_agg(key ORDER BY n) INTO ids_, keys
        FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n) WHERE (due > now()) IS NOT TRUE;
    END IF;
    RETURN CASE WHEN ids_ IS NULL THEN q ELSE pombo.enqueue_now(q, ids_, keys, NULL, since, fresh) END;
END $$;

-- Notes that these deliveries are queued without their filter. Nothing is leased until one has judged them.
CREATE OR REPLACE FUNCTION pombo.hold(subscription_ text, ids_ text[], filter_error text) RETURNS void LANGUAGE sql AS $$
    UPDATE pombo.queues SET revision = revision + 1 WHERE subscription = subscription_;
    INSERT INTO pombo.filter_holds AS h (subscription, from_id, error)
    SELECT subscription_, min(id COLLATE "C"), filter_error FROM unnest(ids_) id
    ON CONFLICT (subscription) DO UPDATE SET from_id = least(h.from_id, excluded.from_id), error = excluded.error
$$;

-- When a lease that began now would end, if the queue's worker has made an offer that still holds. `offers` maps
-- subscriptions to the revision that their worker knows, and the seconds of its leases.
CREATE OR REPLACE FUNCTION pombo.offered_until(q pombo.queues, offers jsonb) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT q.paused AND NOT pombo.breaker_is_open(q) AND (offers -> q.subscription -> 0)::integer = q.revision
                THEN now() + make_interval(secs => (offers -> q.subscription -> 1)::float8) END
$$;

-- Adds the same new events to many unordered queues at once: as leased where an offer holds. Returns those queues.
CREATE OR REPLACE FUNCTION pombo.fan_out(subscriptions text[], ids_ text[], since timestamptz, offers jsonb, token bigint)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    size integer := cardinality(ids_);
    leased text[];
    pulled text[];
BEGIN
    WITH queue AS (
        UPDATE pombo.queues q
        SET last_position = last_position + size, depth = depth + size,
            attempts = attempts + CASE WHEN pombo.offered_until(q, offers) IS NULL THEN 0 ELSE size END,
            next_due_at = least(next_due_at, pombo.offered_until(q, offers))
        WHERE subscription = ANY (subscriptions)
        RETURNING subscription, webhook, last_position - size AS before, pombo.offered_until(q, offers) AS until
    ), chunks AS MATERIALIZED (
        SELECT chunk, place FROM pombo.chunks_of(ids_)
    ), added AS (
        INSERT INTO pombo.backlog (subscription, first_id, ids, position, queued_at, due_at, lease, attempts, live, state)
        SELECT subscription, chunk[1], chunk, before + place, since, due_at, lease, attempts, live, state
        FROM queue, chunks, pombo.under_lease(0, true, token, until)
    )
    SELECT array_agg(subscription) FILTER (WHERE until IS NOT NULL), array_agg(subscription) FILTER (WHERE NOT webhook)
    INTO leased, pulled FROM queue;
    IF pulled IS NOT NULL THEN
        PERFORM pg_notify('pombo_inbox', unnest(pulled));
    END IF;
    RETURN leased;
END $$;

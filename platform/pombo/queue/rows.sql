-- The steps from which the ledger's operations are built. An operation locks its queue with `open_queue`, passes
-- the row from step to step, and writes it once with `save_queue`. It is one statement for its caller, so a frozen
-- process never sits on a queue's lock.
--
-- A row of `backlog` is a chunk: up to 100 deliveries in one state, whose events share an id bucket. The column `live`
-- marks a fresh chunk, which holds first attempts of new events.
--
-- A queue swings between empty and huge faster than statistics follow. So each operation has SET lines by which its
-- statements, and those of its steps, are planned once, and always on the index that gives their order.

CREATE OR REPLACE FUNCTION pombo.open_queue(subscription_ text) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    q pombo.queues;
BEGIN
    SELECT * INTO q FROM pombo.queues WHERE subscription = subscription_ FOR NO KEY UPDATE;
    RETURN q;
END $$;

CREATE OR REPLACE FUNCTION pombo.save_queue(q pombo.queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pombo.queues
    SET last_position = q.last_position, ready_from = q.ready_from, again_from = q.again_from,
        next_due_at = q.next_due_at, depth = q.depth, scheduled = q.scheduled, completed = q.completed, attempts = q.attempts,
        retries = q.retries, dlq_inflow = q.dlq_inflow, dead_letters = q.dead_letters,
        paused = q.paused, paused_reason = q.paused_reason, failures = q.failures, health_since = q.health_since,
        last_error = q.last_error, last_success_at = q.last_success_at, pause_after = q.pause_after, pause_at = q.pause_at,
        failed_probes = q.failed_probes, probe_at = q.probe_at, probe_until = q.probe_until,
        probed_position = q.probed_position, probed_id = q.probed_id,
        unnoticed_dead = q.unnoticed_dead, dead_noticed_at = q.dead_noticed_at
    WHERE subscription = q.subscription;
END $$;

CREATE OR REPLACE FUNCTION pombo.wake(q pombo.queues) RETURNS void LANGUAGE sql AS $$
    SELECT CASE WHEN q.webhook IS NOT TRUE THEN pg_notify('pombo_inbox', q.subscription)
                WHEN q.customer IS NULL THEN pg_notify('pombo_webhooks', q.subscription)
                ELSE pg_notify('pombo_customer_webhooks', q.subscription || ' ' || q.workspace) END
$$;

CREATE OR REPLACE FUNCTION pombo.first_due_at(q pombo.queues) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT due_at FROM pombo.backlog WHERE subscription = q.subscription AND due_at >= q.next_due_at
            ORDER BY due_at LIMIT 1);
END $$;

-- Ids as chunks, each with the place of its first member among them.
CREATE OR REPLACE FUNCTION pombo.chunks_of(ids_ text[]) RETURNS TABLE (chunk text[], place bigint) LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(id ORDER BY id COLLATE "C"), min(n)
    FROM unnest(ids_) WITH ORDINALITY AS item (id, n) GROUP BY (n - 1) / 100, pombo.id_bucket(id) COLLATE "C"
$$;

CREATE OR REPLACE FUNCTION pombo.chunk_of(subscription_ text, id text) RETURNS SETOF pombo.backlog LANGUAGE sql STABLE AS $$
    SELECT * FROM pombo.backlog
    WHERE subscription = subscription_ AND first_id BETWEEN pombo.id_bucket(id) AND id AND id = ANY (ids) LIMIT 1
$$;

-- The pending ids of these ids' buckets. Each is read once: `chunk_of` would cross all of its earlier rows for every id.
CREATE OR REPLACE FUNCTION pombo.pending_near(subscription_ text, ids_ text[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM (SELECT DISTINCT pombo.id_bucket(unnest(ids_)) AS bucket) buckets, LATERAL (
            SELECT unnest(ids) AS id FROM pombo.backlog
            WHERE subscription = subscription_ AND first_id BETWEEN bucket AND bucket || '~') pending);
END $$;

CREATE OR REPLACE FUNCTION pombo.count_deliveries(chunks pombo.backlog[]) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(cardinality(ids)), 0) FROM unnest(chunks));
END $$;

CREATE OR REPLACE FUNCTION pombo.with_ids(chunk pombo.backlog, ids text[]) RETURNS pombo.backlog
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    chunk.ids := ids;
    chunk.first_id := ids[1];
    RETURN chunk;
END $$;

-- What a lease makes of a ready chunk's columns. Every lease is made here. Without an end, the chunk stays ready.
CREATE OR REPLACE FUNCTION pombo.under_lease(attempts_before integer, fresh boolean, token bigint, until timestamptz)
RETURNS TABLE (state pombo.delivery_state, due_at timestamptz, lease bigint, attempts integer, live boolean)
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN until IS NULL THEN 'ready'::pombo.delivery_state ELSE 'leased' END, until,
           CASE WHEN until IS NOT NULL THEN token END, attempts_before + (until IS NOT NULL)::integer,
           fresh AND until IS NULL
$$;

-- Takes deliveries that were handed out from their chunks and returns them, as chunks; what is left of a chunk stays.
-- A lease that is given must still be the delivery's.
CREATE OR REPLACE FUNCTION pombo.take(subscription_ text, ids_ text[], leases bigint[], only_leased boolean)
RETURNS pombo.backlog[] LANGUAGE plpgsql AS $$
DECLARE
    chunks pombo.backlog[];
BEGIN
    WITH wanted AS (
        SELECT pombo.id_bucket(id) COLLATE "C" AS bucket, lease, array_agg(id COLLATE "C" ORDER BY id COLLATE "C") AS ids
        FROM unnest(ids_, leases) AS item (id, lease) GROUP BY 1, 2
    ), hit AS (
        -- `width_bucket` is a binary search, where the array operators would compare every pair.
        SELECT address, taken FROM wanted w, LATERAL (
            SELECT ctid AS address,
                   CASE WHEN (w.ids[width_bucket(first_id, w.ids):])[:cardinality(ids)] = ids THEN ids
                        ELSE ARRAY(SELECT id FROM unnest(ids) id WHERE id = w.ids[width_bucket(id, w.ids)]) END AS taken
            FROM pombo.backlog b
            WHERE subscription = subscription_ AND first_id BETWEEN w.bucket AND w.ids[cardinality(w.ids)]
              AND attempts > 0 AND (w.lease IS NULL OR w.lease = b.lease) AND (b.lease IS NOT NULL OR NOT only_leased)
              AND ids[cardinality(ids)] >= w.ids[1]
            OFFSET 0) found
        WHERE cardinality(taken) > 0
    ), gone AS (
        DELETE FROM pombo.backlog b USING hit WHERE b.ctid = hit.address RETURNING b AS chunk, b.*, taken
    ), rest AS (
        INSERT INTO pombo.backlog (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ids)
        SELECT position, queued_at, due_at, lease, state, attempts, live, subscription, kept[1], kept
        FROM gone, LATERAL (SELECT array_agg(id) AS kept FROM unnest(ids) id WHERE id <> ALL (taken)) remainder
        WHERE cardinality(taken) < cardinality(ids)
    )
    SELECT array_agg(CASE WHEN cardinality(taken) = cardinality(ids) THEN chunk ELSE pombo.with_ids(chunk, taken) END)
    INTO chunks FROM gone;
    RETURN chunks;
END $$;

-- Removes the pending deliveries and the dead letters of these events, and returns the ids that had any.
-- It takes the queue's lock even if there is none, so that whoever queues them later sees that they are erased.
CREATE OR REPLACE FUNCTION pombo.erase_deliveries(subscription_ text, ids_ text[]) RETURNS text[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[];
    dead text[];
BEGIN
    IF q.dead_letters > 0 THEN
        WITH gone AS (
            DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY(
                SELECT (SELECT ctid FROM pombo.dead_letters WHERE event_id = id AND subscription || '' = subscription_)
                FROM unnest(ids_) id))
            RETURNING event_id
        )
        SELECT array_agg(event_id), q.dead_letters - count(*) INTO dead, q.dead_letters FROM gone;
    END IF;
    IF q.depth + q.scheduled > 0 THEN
        WITH wanted AS (
            SELECT pombo.id_bucket(id) COLLATE "C" AS bucket, array_agg(id COLLATE "C") AS ids FROM unnest(ids_) id GROUP BY 1
        ), hit AS MATERIALIZED (
            SELECT address, w.ids AS erased FROM wanted w, LATERAL (
                SELECT ctid AS address FROM pombo.backlog b
                WHERE subscription = subscription_ AND first_id BETWEEN w.bucket AND w.bucket || '~' AND b.ids && w.ids
                OFFSET 0) found
        ), gone AS (
            DELETE FROM pombo.backlog b USING hit WHERE b.ctid = hit.address
            RETURNING b AS chunk, b.*, ARRAY(SELECT id FROM unnest(ids) id WHERE id = ANY (erased)) AS dropped,
                      ARRAY(SELECT id FROM unnest(ids) id WHERE id <> ALL (erased)) AS kept
        ), rest AS (
            INSERT INTO pombo.backlog (position, queued_at, due_at, lease, state, attempts, live, subscription, first_id, ids)
            SELECT position, queued_at, due_at, lease, state, attempts, live, subscription, kept[1], kept FROM gone WHERE kept <> '{}'
        )
        SELECT array_agg(pombo.with_ids(chunk, dropped)),
               q.depth - coalesce(sum(cardinality(dropped)) FILTER (WHERE state <> 'scheduled'), 0),
               q.scheduled - count(*) FILTER (WHERE state = 'scheduled')
        INTO chunks, q.depth, q.scheduled FROM gone;
    END IF;
    IF chunks IS NULL AND dead IS NULL THEN
        RETURN NULL;
    END IF;
    IF q.probe_until IN (SELECT due_at FROM unnest(chunks)) THEN
        q.probe_at := now();
        q.probe_until := NULL;
    END IF;
    PERFORM pombo.save_queue(pombo.advance_groups(q, chunks)), pombo.wake(q);
    -- A worker may hold some that it has not started. Under an old revision it gets no further leave to.
    UPDATE pombo.queues SET revision = revision + 1
    WHERE subscription = subscription_ AND webhook AND 'leased' IN (SELECT state FROM unnest(chunks));
    RETURN dead || ARRAY(SELECT unnest(ids) FROM unnest(chunks));
END $$;

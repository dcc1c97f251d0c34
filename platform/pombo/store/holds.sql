-- Drops the held deliveries between two ids that a repaired filter has refused, and moves the hold on; null ends it.
-- Does nothing if the subscription has changed, or more has been held, since they were judged.
CREATE OR REPLACE FUNCTION pombo.refilter(
    subscription_ text, judged_under integer, from_id_ text, before_id text, refused text[]
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[];
BEGIN
    PERFORM FROM pombo.filter_holds WHERE subscription = subscription_ AND from_id = from_id_ AND q.revision = judged_under;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    WITH gone AS (
        DELETE FROM pombo.backlog b
        WHERE subscription = subscription_ AND first_id BETWEEN pombo.id_bucket(from_id_) AND coalesce(before_id, '~')
          AND attempts = 0 AND ids && refused
        RETURNING b AS chunk, b.*, ARRAY(SELECT id FROM unnest(ids) id WHERE id = ANY (refused)) AS dropped,
                  ARRAY(SELECT id FROM unnest(ids) id WHERE id <> ALL (refused)) AS kept
    ), rest AS (
        INSERT INTO pombo.backlog (position, queued_at, state, attempts, live, subscription, first_id, ids)
        SELECT position, queued_at, state, attempts, live, subscription, kept[1], kept FROM gone WHERE kept <> '{}'
    )
    SELECT array_agg(pombo.with_ids(chunk, dropped)),
           q.depth - coalesce(sum(cardinality(dropped)) FILTER (WHERE state <> 'scheduled'), 0),
           q.scheduled - count(*) FILTER (WHERE state = 'scheduled')
    INTO chunks, q.depth, q.scheduled FROM gone;

    DELETE FROM pombo.filter_holds WHERE subscription = subscription_ AND before_id IS NULL;
    UPDATE pombo.filter_holds SET from_id = before_id WHERE subscription = subscription_;
    PERFORM pombo.save_queue(pombo.advance_groups(q, chunks)), pombo.wake(q);
END $$;

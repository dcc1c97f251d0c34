-- Queues a rewind's next events, but for those still pending, and moves its cursor; null ends it. Does nothing
-- if someone else has moved the cursor.
CREATE OR REPLACE FUNCTION pombo.rewind_step(
    rewind bigint, subscription_ text, from_id text, to_id text, ids_ text[], keys text[], dues timestamptz[]
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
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
            AND first_id BETWEEN pombo.id_bucket(from_id) AND (SELECT max(id COLLATE "C") FROM unnest(ids_) id))));
    PERFORM pombo.save_queue(pombo.enqueue_or_schedule(q, ids_, keys, dues, now(), false)), pombo.wake(q);
END $$;

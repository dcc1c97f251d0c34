-- Queues kept events again, but for those that are still pending, or erased. Returns whether there were any.
CREATE OR REPLACE FUNCTION pombo.enqueue_again(q pombo.queues, ids_ text[], keys text[], dues timestamptz[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Retention detaches a partition only after every transaction that holds this lock, and then looks for us.
    LOCK ONLY pombo.events IN ACCESS SHARE MODE;

    SELECT array_agg(id ORDER BY n), array_agg(key ORDER BY n), array_agg(due ORDER BY n) INTO ids_, keys, dues
    FROM unnest(ids_, keys, dues) WITH ORDINALITY AS item (id, key, due, n)
    WHERE id >= (SELECT pombo.horizon_of(q.workspace))
      -- Hashed, where a join planned for few rows would be a nested loop.
      AND id NOT IN (SELECT unnest(pombo.pending_near(q.subscription, ids_)))
      AND id NOT IN (SELECT pombo.erased_among(q.workspace, ids_));
    IF ids_ IS NOT NULL THEN
        PERFORM pombo.save_queue(pombo.enqueue_or_schedule(q, ids_, keys, dues, now(), false)), pombo.wake(q);
    END IF;
    RETURN ids_ IS NOT NULL;
END $$;

-- Queues a rewind's events between two sequence numbers, and moves its cursor or ends it. Does nothing if someone
-- else has moved the cursor.
CREATE OR REPLACE FUNCTION pombo.rewind_page(
    rewind_ bigint, subscription_ text, from_seq bigint, to_seq bigint,
    ids_ text[], keys text[], dues timestamptz[], filter_error text
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    is_last boolean;
BEGIN
    UPDATE pombo.rewind_cursors SET after_seq = to_seq WHERE rewind = rewind_ AND after_seq = from_seq
    RETURNING to_seq >= last_seq INTO is_last;
    IF q.subscription IS NULL OR NOT FOUND THEN
        RETURN;
    END IF;
    DELETE FROM pombo.rewinds WHERE id = rewind_ AND is_last;
    IF pombo.enqueue_again(q, ids_, keys, dues) AND filter_error IS NOT NULL THEN
        PERFORM pombo.hold(subscription_, ids_, filter_error);
    END IF;
END $$;

-- Returns how many of the events were not pending already, or null if the subscription is gone.
CREATE OR REPLACE FUNCTION pombo.resend(subscription_ text, ids_ text[], keys text[], dues timestamptz[], filter_error text)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
BEGIN
    IF q.subscription IS NULL THEN
        RETURN NULL;
    END IF;
    IF pombo.enqueue_again(q, ids_, keys, dues) AND filter_error IS NOT NULL THEN
        PERFORM pombo.hold(subscription_, ids_, filter_error);
    END IF;
    RETURN (SELECT depth + scheduled - q.depth - q.scheduled FROM pombo.queues WHERE subscription = subscription_);
END $$;

-- The sequence numbers of the next `most` events between two ids, from one day, and the id from which to go on, if any.
CREATE OR REPLACE FUNCTION pombo.scan_ids(
    workspace_ text, after_id text, before_id text, most integer,
    OUT scanned_id text, OUT first_seq bigint, OUT last_seq bigint
) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    days date[] := ARRAY(
        SELECT day FROM pombo.event_type_days
        WHERE account_number = (SELECT number FROM pombo.workspaces WHERE id = workspace_) AND seat = '' AND type = ''
          AND day BETWEEN pombo.day_of(after_id) AND pombo.day_of(before_id) ORDER BY day LIMIT 2);
    next_floor text;
BEGIN
    IF NOT EXISTS (SELECT FROM pombo.unlisted_days) THEN
        IF days = '{}' THEN
            RETURN;
        END IF;
        after_id := greatest(after_id COLLATE "C", pombo.day_floor(days[1]));
        before_id := least(before_id COLLATE "C", pombo.day_floor(days[1] + 1));
        next_floor := pombo.day_floor(days[2]);
    END IF;
    SELECT CASE WHEN count(*) = most THEN max(id) ELSE next_floor END, min(seq), max(seq) INTO scanned_id, first_seq, last_seq
    FROM (SELECT id, seq FROM pombo.events WHERE account_id = workspace_ AND id > after_id AND id < before_id
          ORDER BY id LIMIT most) page;
END $$;

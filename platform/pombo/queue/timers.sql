-- Acts on due times that have come, for a bounded number of chunks: scheduled events, ended leases and backoffs;
-- and on the queue's own, for a notice and for the breaker's pause.
CREATE OR REPLACE FUNCTION pombo.promote(q pombo.queues, only_scheduled boolean DEFAULT false)
RETURNS pombo.queues LANGUAGE plpgsql AS $$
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
          AND (state = 'scheduled' OR NOT only_scheduled)
        ORDER BY due_at, position LIMIT 2000
    ), rested AS (
        UPDATE pombo.backlog SET state = 'ready', due_at = NULL
        WHERE ctid = ANY (ARRAY(SELECT address FROM due WHERE state = 'delayed'))
    ), gone AS (
        DELETE FROM pombo.backlog b WHERE ctid = ANY (ARRAY(SELECT address FROM due WHERE state <> 'delayed'))
        RETURNING b AS chunk, b.*
    )
    SELECT array_agg(chunk) FILTER (WHERE state = 'leased'),
           array_agg(first_id ORDER BY due_at, position) FILTER (WHERE state = 'scheduled'),
           array_agg(ordering_key ORDER BY due_at, position) FILTER (WHERE state = 'scheduled'),
           min(due_at) FILTER (WHERE state = 'scheduled'),
           least(q.again_from, (SELECT min(position) FROM due WHERE state = 'delayed'))
    INTO expired, ids_, keys, since, q.again_from FROM gone;

    IF expired IS NOT NULL THEN
        PERFORM pombo.log_lease_ends(expired, 'lease_expired');
        -- That a processor died is no fault of the event's.
        q := CASE WHEN q.pause_after IS NULL THEN pombo.retry_or_dead_letter(q, expired, NULL, 'lease_expired')
                  ELSE pombo.retry_for_free(q, expired) END;
    END IF;
    IF ids_ IS NOT NULL THEN
        q.scheduled := q.scheduled - cardinality(ids_);
        q := pombo.enqueue_now(q, ids_, keys, NULL, since, true);
    END IF;
    q.next_due_at := pombo.first_due_at(q);
    IF q.pause_at <= now() THEN
        q := pombo.trip(q, 'failing');
    END IF;
    q.next_due_at := least(q.next_due_at, q.pause_at);
    RETURN pombo.notice_dead(q, 0);
END $$;

CREATE OR REPLACE FUNCTION pombo.promote_due(subscription_ text) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.promote(pombo.open_queue(subscription_));
BEGIN
    PERFORM pombo.save_queue(q);
    IF pombo.rests_until(q) IS NULL THEN
        PERFORM pombo.wake(q);
    END IF;
END $$;

-- Dead-letters some deliveries whose events have expired, and drops some dead letters that died before the given time.
-- Returns whether there may be more of either.
CREATE OR REPLACE FUNCTION pombo.expire(subscription_ text, dead_before timestamptz) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[];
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
            WHERE subscription = q.subscription AND first_id < (SELECT pombo.horizon_of(q.workspace)) AND envelope IS NULL
            ORDER BY first_id LIMIT 100))
        RETURNING b
    )
    SELECT array_agg(b) INTO chunks FROM gone;
    PERFORM pombo.save_queue(pombo.dead_letter(q, chunks, 'expired'));
    RETURN dropped > 0 OR chunks IS NOT NULL;
EXCEPTION WHEN not_null_violation THEN
    -- A late event has no envelope while its day is detached. This pass of retention puts the day back for the next.
    RETURN false;
END $$;

-- Whether a delivery needs an expired event up to this id. If so, some are dead-lettered.
CREATE OR REPLACE FUNCTION pombo.expire_up_to(subscription_ text, last_id text) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    PERFORM pombo.open_queue(subscription_);
    PERFORM FROM pombo.backlog WHERE subscription = subscription_ AND first_id <= last_id AND envelope IS NULL ORDER BY first_id LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM pombo.expire(subscription_, '-infinity');
    RETURN true;
END $$;

-- Makes dead letters again of some replays of expired events that have waited since before a time. Returns whether there were any.
CREATE OR REPLACE FUNCTION pombo.expire_replays(subscription_ text, queued_before timestamptz) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    q pombo.queues := pombo.open_queue(subscription_);
    chunks pombo.backlog[];
BEGIN
    WITH gone AS (
        DELETE FROM pombo.backlog b WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM pombo.backlog
            WHERE subscription = q.subscription AND first_id < (SELECT pombo.horizon_of(q.workspace)) AND envelope IS NOT NULL
              AND queued_at < queued_before
            ORDER BY first_id LIMIT 100))
        RETURNING b
    )
    SELECT array_agg(b) INTO chunks FROM gone;
    PERFORM pombo.save_queue(pombo.dead_letter(q, chunks, 'expired'));
    RETURN chunks IS NOT NULL;
END $$;

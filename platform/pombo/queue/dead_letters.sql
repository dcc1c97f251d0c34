-- Ends taken chunks as dead letters.
CREATE OR REPLACE FUNCTION pombo.dead_letter(q pombo.queues, chunks pombo.backlog[], error text) RETURNS pombo.queues LANGUAGE plpgsql AS $$
DECLARE
    size integer := pombo.count_deliveries(chunks);
    undue integer := pombo.count_deliveries(ARRAY(SELECT chunk FROM unnest(chunks) chunk WHERE state = 'scheduled'));
    replaced integer;
    noticeable bigint;
    tenant text;
BEGIN
    IF size = 0 THEN
        RETURN q;
    END IF;
    DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM pombo.dead_letters d WHERE d.event_id = id AND d.subscription = q.subscription)
        FROM unnest(chunks) chunk, unnest(chunk.ids) id));
    GET DIAGNOSTICS replaced = ROW_COUNT;

    tenant := pombo.tenant_text(q.workspace);
    WITH members AS MATERIALIZED (
        SELECT chunk.position, chunk.attempts, chunk.ordering_key, chunk.envelope, member
        FROM unnest(chunks) chunk, unnest(chunk.ids) member
    ), letter AS (
        INSERT INTO pombo.dead_letters (dead_at, attempts, subscription, event_id, last_error, ordering_key, envelope)
        SELECT date_trunc('milliseconds', now()), chunk.attempts, q.subscription, member, error,
               coalesce(chunk.ordering_key, e.ordering_key),
               coalesce(chunk.envelope, CASE WHEN e.id IS NOT NULL THEN pombo.envelope_with(e, tenant) END)
        -- A full join is never a nested loop, which would compare every pair.
        FROM members chunk FULL JOIN pombo.events_with_ids(q.workspace, ARRAY(SELECT member FROM members)) e ON e.id = member
        ORDER BY chunk.position, member
        RETURNING *
    ), announced AS (
        INSERT INTO pombo.dead_outbox
            (dead_at, number, attempts, subscription, event_id, last_error, ordering_key, envelope, workspace)
        SELECT dead_at, number, attempts, subscription, event_id, last_error, ordering_key, envelope, q.workspace FROM letter
    )
    -- A notice's own death makes none, or two broken subscriptions would feed each other.
    SELECT count(*) INTO noticeable FROM letter WHERE NOT pombo.is_notice(envelope);

    q.depth := q.depth - (size - undue);
    q.scheduled := q.scheduled - undue;
    q.dlq_inflow := q.dlq_inflow + size;
    q.dead_letters := q.dead_letters + size - replaced;
    RETURN pombo.advance_groups(pombo.notice_dead(q, noticeable), chunks);
END $$;

-- Moves the oldest matching dead letters back to the queue, and returns how many.
CREATE OR REPLACE FUNCTION pombo.replay(subscription_ text, only_id text, since timestamptz, until timestamptz, most integer)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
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
        RETURNING event_id, number, ordering_key, envelope
    ), checked AS (
        SELECT *, event_id NOT IN (SELECT unnest(pombo.pending_near(q.subscription, ARRAY(SELECT event_id FROM gone)))) AS absent
        FROM gone
    )
    SELECT count(*), array_agg(event_id ORDER BY number) FILTER (WHERE absent),
           array_agg(ordering_key ORDER BY number) FILTER (WHERE absent),
           array_agg(envelope ORDER BY number) FILTER (WHERE absent)
    INTO taken, ids_, keys, envelopes FROM checked;

    q.dead_letters := q.dead_letters - taken;
    IF ids_ IS NOT NULL THEN
        q := pombo.enqueue_now(q, ids_, keys, envelopes, now(), false);
    END IF;
    PERFORM pombo.save_queue(q), pombo.wake(q);
    RETURN taken;
END $$;

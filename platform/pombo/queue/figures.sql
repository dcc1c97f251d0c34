-- Reads one index entry, whatever the statistics say of the backlog.
CREATE OR REPLACE FUNCTION pombo.oldest_pending_seconds(subscription_ text) RETURNS float8 LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN greatest(0, date_part('epoch', now() - (
        SELECT queued_at FROM pombo.backlog WHERE subscription = subscription_ AND state IN ('ready', 'leased', 'delayed')
        ORDER BY queued_at LIMIT 1)));
END $$;

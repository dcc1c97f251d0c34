-- The next customers that have subscriptions. It reads only the queues of those that it returns, whatever the
-- statistics say. A customer is failing if a subscription is, or was paused by its breaker.
CREATE OR REPLACE FUNCTION pombo.customers_after(workspace_ text, after text, only_failing boolean, most integer)
RETURNS TABLE (name text, subscriptions bigint, pending bigint, failing boolean) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    FOR n IN 1..most LOOP
        IF only_failing THEN
            SELECT customer INTO after FROM pombo.queues
            WHERE workspace = workspace_ AND customer > after AND (failures >= 3 OR paused_reason IS NOT NULL)
            ORDER BY customer LIMIT 1;
        ELSE
            SELECT customer INTO after FROM pombo.queues
            WHERE workspace = workspace_ AND customer > after ORDER BY customer LIMIT 1;
        END IF;
        EXIT WHEN after IS NULL;
        RETURN QUERY SELECT after, count(*), sum(depth)::bigint, bool_or(failures >= 3 OR paused_reason IS NOT NULL)
                     FROM pombo.queues WHERE workspace = workspace_ AND customer = after;
    END LOOP;
END $$;

-- `versions` maps customers to the version of their subscriptions that the caller knows. Returns those that have another.
CREATE OR REPLACE FUNCTION pombo.changed_customers(workspace_ text, versions jsonb)
RETURNS TABLE (customer text, routing_version bigint) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY
    SELECT key, version FROM (
        SELECT key, value, coalesce((SELECT h.routing_version FROM pombo.customer_heads h
                                     WHERE h.workspace = workspace_ AND h.customer = key), 0) AS version
        FROM jsonb_each(versions) OFFSET 0) known
    WHERE version <> value::bigint;
END $$;

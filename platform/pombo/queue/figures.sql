-- Reads one index entry, whatever the statistics say of the backlog.
CREATE OR REPLACE FUNCTION pombo.oldest_pending_seconds(subscription_ text) RETURNS float8 LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN greatest(0, date_part('epoch', now() - (
        SELECT queued_at FROM pombo.backlog WHERE subscription = subscription_ AND state IN ('ready', 'leased', 'delayed')
        ORDER BY queued_at LIMIT 1)));
END $$;

-- Of a workspace's customers. It is exact for their first 100 queues; of the others it knows the one that the sweep noted.
CREATE OR REPLACE FUNCTION pombo.customers_oldest_seconds(workspace_ text) RETURNS float8 LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT coalesce(max(pombo.oldest_pending_seconds(subscription)), 0) FROM (
        SELECT subscription FROM (SELECT subscription, depth FROM pombo.queues WHERE workspace = workspace_ AND customer IS NOT NULL
                                  ORDER BY customer LIMIT 100) first WHERE depth > 0
        UNION ALL
        SELECT subscription FROM pombo.oldest_customer_queues WHERE workspace = workspace_) known);
END $$;

-- Adds these customers' queues to `customer_totals`, and takes those away. What a deleted one has counted stays.
CREATE OR REPLACE FUNCTION pombo.add_to_totals(added pombo.queues[], removed pombo.queues[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.customer_totals AS t (workspace, backend, depth, scheduled, completed, attempts, retries, dlq_inflow,
                                            dead_letters, paused, paused_by_breaker, failing)
    SELECT workspace, pg_backend_pid(), sum(sign * depth), sum(sign * scheduled), sum(counted * completed),
           sum(counted * attempts), sum(counted * retries), sum(counted * dlq_inflow), sum(sign * dead_letters),
           sum(sign * paused::integer), sum(sign * (paused AND paused_reason IS NOT NULL)::integer),
           sum(sign * (failures >= 3)::integer)
    FROM (SELECT 1 AS sign, 1 AS counted, * FROM unnest(added)
          UNION ALL
          SELECT -1, CASE WHEN added IS NULL THEN 0 ELSE -1 END, * FROM unnest(removed)) change
    GROUP BY workspace
    ON CONFLICT (workspace, backend) DO UPDATE
    SET depth = t.depth + excluded.depth, scheduled = t.scheduled + excluded.scheduled, completed = t.completed + excluded.completed,
        attempts = t.attempts + excluded.attempts, retries = t.retries + excluded.retries,
        dlq_inflow = t.dlq_inflow + excluded.dlq_inflow, dead_letters = t.dead_letters + excluded.dead_letters,
        paused = t.paused + excluded.paused, paused_by_breaker = t.paused_by_breaker + excluded.paused_by_breaker,
        failing = t.failing + excluded.failing;
END $$;

CREATE OR REPLACE FUNCTION pombo.keep_totals() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    added pombo.queues[];
    removed pombo.queues[];
BEGIN
    IF TG_OP <> 'DELETE' THEN
        SELECT array_agg(q::pombo.queues) INTO added FROM new_rows q WHERE customer IS NOT NULL;
    END IF;
    IF TG_OP = 'DELETE' OR (TG_OP = 'UPDATE' AND added IS NOT NULL) THEN
        SELECT array_agg(q::pombo.queues) INTO removed FROM old_rows q WHERE customer IS NOT NULL;
    END IF;
    IF added IS NOT NULL OR removed IS NOT NULL THEN
        PERFORM pombo.add_to_totals(added, removed);
    END IF;
    RETURN NULL;
END $$;

-- Once. It waits for every statement that writes to `queues`, so it is no part of installing the functions.
CREATE OR REPLACE FUNCTION pombo.start_totals() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pombo.queues'::regclass AND tgname = 'total_inserts') THEN
        CREATE OR REPLACE TRIGGER total_inserts AFTER INSERT ON pombo.queues REFERENCING NEW TABLE AS new_rows
            FOR EACH STATEMENT EXECUTE FUNCTION pombo.keep_totals();
        CREATE OR REPLACE TRIGGER total_updates AFTER UPDATE ON pombo.queues REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows
            FOR EACH STATEMENT EXECUTE FUNCTION pombo.keep_totals();
        CREATE OR REPLACE TRIGGER total_deletes AFTER DELETE ON pombo.queues REFERENCING OLD TABLE AS old_rows
            FOR EACH STATEMENT EXECUTE FUNCTION pombo.keep_totals();
        PERFORM pombo.add_to_totals(ARRAY(SELECT q FROM pombo.queues q WHERE customer IS NOT NULL), NULL);
    END IF;
END $$;

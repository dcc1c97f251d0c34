-- Deleting one workspace's rows. Its events share their partitions with everyone's, so they go a page at a time.

-- Deletes up to `most` events before an id, from the oldest day, with their responses and keys, and returns whether it
-- did anything. Their pending deliveries first become dead letters, under locks that keep a rewind from adding more.
CREATE OR REPLACE FUNCTION pombo.remove_events(workspace_ text, before_id text, most integer) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET lock_timeout = '1s' AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    day_ date;
    from_id text;
    day_before text COLLATE "C";
    gone record;
BEGIN
    PERFORM FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    day_ := (SELECT min(day) FROM pombo.event_type_days WHERE account_number = account AND seat = '' AND type = '');
    IF day_ IS NULL THEN
        RETURN false;
    END IF;
    from_id := pombo.day_floor(day_);
    day_before := pombo.day_floor(day_ + 1);
    SELECT array_agg(id) AS ids, max(id) AS last_id, array_agg(idempotency_key) AS keys, array_agg(seat_id) AS seats,
           array_agg(type) AS types, array_agg(day_) AS days, array_agg(customer) AS customers
    INTO gone FROM (
        SELECT * FROM pombo.events WHERE account_id = workspace_ AND id >= from_id AND id < least(day_before, before_id)
        ORDER BY id LIMIT most) page;
    IF gone.ids IS NULL THEN
        IF day_before > before_id THEN
            RETURN false;
        END IF;
        DELETE FROM pombo.event_type_days WHERE account_number = account AND seat = '' AND day = day_;
        DELETE FROM pombo.event_days WHERE account_number = account AND day = day_;
        RETURN true;
    END IF;

    IF (SELECT bool_or(pombo.expire_up_to(subscription, gone.last_id)) FROM (
            SELECT subscription FROM pombo.queues WHERE workspace = workspace_ AND customer IS NULL
            UNION ALL
            SELECT subscription FROM pombo.queues WHERE workspace = workspace_ AND customer = ANY (gone.customers)) holders) THEN
        RETURN true;
    END IF;
    PERFORM set_config('pombo.erasing', 'DELETE', true);
    DELETE FROM pombo.events WHERE account_id = workspace_ AND id = ANY (gone.ids);
    PERFORM set_config('pombo.erasing', '', true);
    PERFORM pombo.erase_responses(workspace_, gone.ids, gone.ids);
    IF NOT pombo.is_deleted(workspace_) THEN -- or these tables are emptied next
        PERFORM pombo.erase_keys(workspace_, gone.ids, gone.keys);
        UPDATE pombo.type_violations SET message = 'the event has expired' WHERE workspace = workspace_ AND event_id = ANY (gone.ids);
        PERFORM pombo.forget_names(workspace_, gone.seats, gone.types, gone.days, gone.customers);
    END IF;
    RETURN true;
END $$;

-- Deletes up to `most` rows of a table that a condition selects, in which $1 is `value`. Returns whether there were any.
CREATE OR REPLACE FUNCTION pombo.remove_rows(table_ text, condition text, value text, most integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    part regclass;
    addresses tid[];
BEGIN
    FOR part, addresses IN EXECUTE format(
        'SELECT tableoid, array_agg(ctid) FROM (SELECT tableoid, ctid FROM pombo.%I WHERE %s LIMIT $2) page GROUP BY 1', table_, condition)
        USING value, most
    LOOP
        EXECUTE format('DELETE FROM %s WHERE ctid = ANY ($1)', part) USING addresses;
    END LOOP;
    RETURN FOUND;
END $$;

-- Ends what lets anything in: its keys, channels and sources. Safe to repeat.
CREATE OR REPLACE FUNCTION pombo.close_workspace(workspace_ text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pombo.keys SET revoked_at = now() WHERE workspace = workspace_ AND revoked_at IS NULL;
    PERFORM pg_notify('pombo_credentials', '');
    DELETE FROM pombo.channels WHERE workspace = workspace_;
    WITH gone AS (DELETE FROM pombo.sources WHERE workspace = workspace_ RETURNING token)
    INSERT INTO pombo.source_changes (token) SELECT token FROM gone WHERE token IS NOT NULL;
    UPDATE pombo.heads SET routing_version = routing_version + 1 WHERE workspace = workspace_;
END $$;

-- Deletes a page of what a closed workspace holds, and returns whether there was any.
CREATE OR REPLACE FUNCTION pombo.empty_workspace(workspace_ text, most integer) RETURNS boolean LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    of_number constant text := 'account_number = (SELECT number FROM pombo.workspaces WHERE id = $1)';
    of_key constant text := 'key_id IN (SELECT id FROM pombo.keys WHERE workspace = $1)';
    most_rows integer := 10 * most;
    subscriptions text[];
    subscription_ text;
    held record;
BEGIN
    PERFORM FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    -- A trigger notes each in `deleted_subscriptions`, by which its ledger and attempts are found.
    IF pombo.remove_rows('subscriptions', 'workspace = $1', workspace_, most) THEN
        RETURN true;
    END IF;
    subscriptions := ARRAY(SELECT subscription FROM pombo.deleted_subscriptions WHERE workspace = workspace_ LIMIT most / 10 + 1);
    FOREACH subscription_ IN ARRAY subscriptions LOOP
        IF pombo.remove_rows('backlog', 'subscription = $1', subscription_, most_rows)
           OR pombo.remove_rows('dead_letters', 'subscription = $1', subscription_, most_rows)
           OR pombo.remove_rows('attempts', 'subscription = $1 AND hashtextextended(subscription, (error IS NULL)::integer)
                                             IN (hashtextextended($1, 0), hashtextextended($1, 1))', subscription_, most_rows) THEN
            RETURN true;
        END IF;
        DELETE FROM pombo.discarded WHERE subscription = subscription_;
        DELETE FROM pombo.deleted_subscriptions WHERE subscription = subscription_;
    END LOOP;
    IF subscriptions <> '{}' OR pombo.remove_events(workspace_, '~', 4 * most) THEN
        RETURN true;
    END IF;
    FOR held IN
        SELECT unnest('{outbox, outbox_v2, dead_outbox, large_events, event_types, customer_heads, customer_totals,
                        oldest_customer_queues, customer_tokens, usage, activity, kafka_cursors, intake_offsets, tombstones,
                        erased_arrivals, erasure_heads, declared_types}'::text[]) AS name, 'workspace = $1' AS condition
        UNION ALL SELECT unnest('{idempotency_keys, event_type_days, event_days}'::text[]), of_number
        UNION ALL SELECT unnest('{tickets, customer_tickets}'::text[]), of_key
        UNION ALL SELECT 'provider_receipts', 'workspace = $1' -- last, as it has no index for this
    LOOP
        IF pombo.remove_rows(held.name, held.condition, workspace_, most_rows) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

-- The last step. Its erasure stays as the record of it, without the workspace's id.
CREATE OR REPLACE FUNCTION pombo.remove_workspace(workspace_ text, erasure text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pombo.close_workspace(workspace_);
    WHILE pombo.empty_workspace(workspace_, 500) LOOP
    END LOOP;
    UPDATE pombo.erasures SET workspace = '', events = (SELECT last_seq FROM pombo.heads WHERE workspace = workspace_)
    WHERE id = erasure AND workspace = workspace_;
    DELETE FROM pombo.erasures WHERE workspace = workspace_;
    DELETE FROM pombo.keys WHERE workspace = workspace_;
    DELETE FROM pombo.heads WHERE workspace = workspace_;
    DELETE FROM pombo.workspaces WHERE id = workspace_;
END $$;

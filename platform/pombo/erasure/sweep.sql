-- Erasing stored events, a page at a time. A page is one transaction under its workspace's lock and its queues', so a
-- crash leaves each event whole or erased, and no lease, rewind or replay can come between the steps.

-- A seat's events of one type and day.
CREATE OR REPLACE FUNCTION pombo.ids_of_seat(account integer, seat text, type_ text, day date, before_id text, most integer)
RETURNS text[] LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    from_id text := pombo.day_floor(day);
BEGIN
    before_id := least(before_id COLLATE "C", pombo.day_floor(day + 1));
    RETURN ARRAY(SELECT id FROM pombo.events
                 WHERE seat_id || ' ' || type = seat || ' ' || type_ AND seat_id IS NOT NULL AND account_number = account
                   AND id >= from_id AND id < before_id
                 ORDER BY id LIMIT most);
END $$;

-- Whether a search could miss events just now: a migration is listing the days, or retention has detached one that it may put back.
CREATE OR REPLACE FUNCTION pombo.days_are_unsettled() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pombo.unlisted_days) OR EXISTS (
        SELECT FROM pg_class LEFT JOIN pg_inherits ON inhrelid = oid
        WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ '^events_[0-9]{8}$'
          AND inhdetachpending IS NOT FALSE AND relname <= 'events_' || to_char(current_date, 'YYYYMMDD'))
$$;

-- An erasure's next events, and its `after_seq` once they are erased. A seat's need no cursor, as they leave its index.
CREATE OR REPLACE FUNCTION pombo.next_to_erase(erasure text, most integer, OUT page text[], OUT last_seq bigint)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    e pombo.erasures := (SELECT e FROM pombo.erasures e WHERE id = erasure);
    account integer := (SELECT number FROM pombo.workspaces WHERE id = e.workspace);
    listed record;
BEGIN
    page := '{}';
    last_seq := e.after_seq;
    IF e.ids IS NOT NULL THEN
        page := e.ids[e.after_seq + 1:e.after_seq + most];
        last_seq := e.after_seq + cardinality(page);
    ELSIF e.customer IS NOT NULL THEN
        SELECT coalesce(array_agg(id), '{}'), coalesce(max(seq), e.after_seq) INTO page, last_seq
        FROM (SELECT id, seq FROM pombo.customer_events_after(e.workspace, e.customer, e.after_seq, most, '', e.before_id)
              ORDER BY seq LIMIT most) next;
    ELSE
        FOR listed IN SELECT type, day FROM pombo.event_type_days WHERE account_number = account AND seat = e.seat LOOP
            page := page || pombo.ids_of_seat(account, e.seat, listed.type, listed.day, e.before_id, most - cardinality(page));
            EXIT WHEN cardinality(page) >= most;
        END LOOP;
    END IF;
END $$;

-- Dead letters and their replays outlive their events, and are then found only by their envelopes. One statement reads
-- all their tables, so that none escapes by moving from one to another. Each comes with its subscription's customer.
CREATE OR REPLACE FUNCTION pombo.copies_to_erase(erasure text, most integer) RETURNS TABLE (its_id text, holder text)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    e pombo.erasures := (SELECT e FROM pombo.erasures e WHERE id = erasure);
    expired_before text COLLATE "C" := least(pombo.horizon_of(e.workspace), e.before_id);
    field text := coalesce(',"seat":"' || e.seat, ',"customer":"' || e.customer) || '"';
BEGIN
    IF rtrim(expired_before, '0') = '' THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH holders AS (
        SELECT subscription, customer FROM pombo.queues WHERE workspace = e.workspace AND dead_letters + depth > 0
        UNION ALL
        SELECT subscription, NULL FROM pombo.discarded JOIN pombo.deleted_subscriptions USING (subscription)
        WHERE workspace = e.workspace
    )
    SELECT id::text COLLATE "default", customer::text COLLATE "default" FROM (
        SELECT copy.*, h.customer FROM holders h, LATERAL (
            SELECT event_id AS id, envelope FROM pombo.dead_letters WHERE subscription = h.subscription AND event_id < expired_before
            UNION ALL
            SELECT first_id, envelope FROM pombo.backlog
            WHERE subscription = h.subscription AND first_id < expired_before AND envelope IS NOT NULL) copy
        UNION ALL
        SELECT event_id, envelope, NULL FROM pombo.dead_outbox WHERE workspace = e.workspace AND event_id < expired_before) copies
    WHERE id = ANY (e.ids) OR strpos(split_part(left(envelope, 8192), ',"data":', 1), field) > 0
    LIMIT most;
END $$;

-- The members of a batch share one response, which may quote any of them, and are logged by their ids' buckets. So a
-- response goes from every row that has it from the same moment. `stored` are those of the ids that are sure to be the workspace's.
CREATE OR REPLACE FUNCTION pombo.erase_responses(workspace_ text, ids_ text[], stored text[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    WITH wanted AS (
        SELECT pombo.id_bucket(id) COLLATE "C" AS bucket, array_agg(id COLLATE "C") AS ids FROM unnest(ids_) id GROUP BY 1
    ), hit AS MATERIALIZED (
        SELECT DISTINCT subscription, error IS NULL AS succeeded, response, unnest(times_ms) AS ms FROM wanted w, LATERAL (
            SELECT * FROM pombo.attempts a WHERE tick = w.bucket AND response IS NOT NULL AND a.ids && w.ids OFFSET 0) a
        WHERE coalesce((SELECT workspace = workspace_ FROM pombo.queues q WHERE q.subscription = a.subscription),
                       (SELECT workspace = workspace_ FROM pombo.deleted_subscriptions d WHERE d.subscription = a.subscription),
                       a.ids && stored)
    )
    UPDATE pombo.attempts a SET response = NULL FROM hit
    WHERE hashtextextended(a.subscription, (a.error IS NULL)::integer) = hashtextextended(hit.subscription, hit.succeeded::integer)
      AND pombo.latest(a.times_ms) = hit.ms AND a.subscription = hit.subscription AND a.response = hit.response;
END $$;

-- Removes what names these seats on these days, and these customers, where nothing is left that it stands for.
CREATE OR REPLACE FUNCTION pombo.forget_names(workspace_ text, seats text[], types text[], days date[], customers text[])
RETURNS void LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    named record;
BEGIN
    PERFORM FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    FOR named IN SELECT DISTINCT * FROM unnest(seats, types, days) AS entry (seat, type, day) WHERE seat IS NOT NULL LOOP
        IF pombo.ids_of_seat(account, named.seat, named.type, named.day, '~', 1) = '{}' THEN
            DELETE FROM pombo.event_type_days
            WHERE account_number = account AND seat = named.seat AND type = named.type AND day = named.day;
        END IF;
    END LOOP;
    FOR named IN SELECT DISTINCT customer FROM unnest(customers) customer WHERE customer IS NOT NULL LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pombo.queues WHERE workspace = workspace_ AND customer = named.customer);
        CONTINUE WHEN EXISTS (SELECT FROM pombo.customer_events_after(workspace_, named.customer, 0, 1, '', '~'));
        DELETE FROM pombo.customer_heads WHERE workspace = workspace_ AND customer = named.customer;
    END LOOP;
    -- Upkeep makes them again, of the keys that are left.
    DELETE FROM pombo.event_key_days WHERE account_number = account AND day = ANY (days);
    INSERT INTO pombo.erasure_heads AS known (workspace, revision) VALUES (workspace_, 1)
    ON CONFLICT (workspace) DO UPDATE SET revision = known.revision + 1;
END $$;

-- `holders` has, for each id, a customer whose subscriptions may hold a copy of an event that is no longer stored.
-- Returns for how many of the ids there was anything to erase. Safe to repeat.
CREATE OR REPLACE FUNCTION pombo.erase_events(workspace_ text, ids_ text[], holders text[]) RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET lock_timeout = '1s' AS $$
DECLARE
    distinct_ids text[] := ARRAY(SELECT DISTINCT unnest(ids_));
    tenant text := pombo.tenant_text(workspace_);
    stored record;
    queue record;
    changed text[];
BEGIN
    PERFORM FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE;
    SELECT array_agg(id) AS ids, array_agg(idempotency_key) AS keys, array_agg(seat_id) AS seats, array_agg(type) AS types,
           array_agg((occurred_at AT TIME ZONE 'UTC')::date) AS days, array_agg(customer) AS customers
    INTO stored FROM pombo.events_with_ids(workspace_, distinct_ids) WHERE NOT pombo.is_erased(head);
    PERFORM pombo.erase_keys(workspace_, stored.ids, stored.keys);

    changed := stored.ids;
    FOR queue IN
        SELECT subscription, distinct_ids AS ids FROM pombo.queues WHERE workspace = workspace_ AND customer IS NULL
        UNION ALL
        SELECT subscription, its.ids FROM (
            SELECT customer, array_agg(id) AS ids FROM (
                SELECT * FROM unnest(stored.ids, stored.customers) UNION SELECT * FROM unnest(ids_, holders)) AS pair (id, customer)
            WHERE customer IS NOT NULL GROUP BY customer) its,
            LATERAL (SELECT subscription FROM pombo.queues q WHERE workspace = workspace_ AND q.customer = its.customer OFFSET 0) q
    LOOP
        changed := changed || pombo.erase_deliveries(queue.subscription, queue.ids);
    END LOOP;
    FOR queue IN
        SELECT subscription FROM pombo.discarded d
        WHERE (SELECT workspace FROM pombo.deleted_subscriptions s WHERE s.subscription = d.subscription) = workspace_
    LOOP
        -- A chunk of several holds only ids.
        DELETE FROM pombo.backlog WHERE subscription = queue.subscription AND first_id = ANY (distinct_ids);
        DELETE FROM pombo.dead_letters WHERE subscription = queue.subscription AND event_id = ANY (distinct_ids);
    END LOOP;
    DELETE FROM pombo.dead_outbox WHERE workspace = workspace_ AND event_id = ANY (distinct_ids);
    PERFORM pombo.erase_responses(workspace_, distinct_ids, stored.ids);
    DELETE FROM pombo.large_events WHERE workspace = workspace_ AND id = ANY (distinct_ids);

    IF stored.ids IS NOT NULL THEN
        PERFORM set_config('pombo.erasing', 'UPDATE', true);
        UPDATE pombo.events
        SET payload = 'null', head = pombo.erased_head(id, type, source, occurred_at, tenant),
            seat_id = NULL, customer = NULL, idempotency_key = NULL, ordering_key = NULL, deliver_at = NULL, traceparent = NULL
        WHERE account_id = workspace_ AND id = ANY (stored.ids);
        PERFORM set_config('pombo.erasing', '', true);
        PERFORM pombo.forget_names(workspace_, stored.seats, stored.types, stored.days, stored.customers);
    END IF;
    RETURN (SELECT count(DISTINCT id) FROM unnest(changed) id);
END $$;

-- What names an erasure's subject outside its events. It comes last, when what was on its way has been noted too.
CREATE OR REPLACE FUNCTION pombo.erase_traces(erasure text) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    e pombo.erasures := (SELECT e FROM pombo.erasures e WHERE id = erasure);
    listed record;
BEGIN
    IF e.customer IS NULL THEN
        UPDATE pombo.provider_receipts SET seat = NULL, message_unsent = false
        WHERE workspace = e.workspace AND (event_id = ANY (e.ids) OR seat = e.seat AND received_at <= e.created_at);
    ELSE
        UPDATE pombo.deleted_subscriptions SET customer = NULL WHERE workspace = e.workspace AND customer = e.customer;
    END IF;
    -- A message names a place in the data, and so may quote its keys.
    UPDATE pombo.type_violations SET message = 'the event is erased'
    WHERE workspace = e.workspace AND (event_id = ANY (e.ids) OR event_id IN (
        SELECT pombo.erased_among(e.workspace, ARRAY(SELECT event_id FROM pombo.type_violations WHERE workspace = e.workspace))));
    -- Also for events that have expired.
    SELECT array_agg(seat) AS seats, array_agg(type) AS types, array_agg(day) AS days INTO listed FROM pombo.event_type_days
    WHERE account_number = (SELECT number FROM pombo.workspaces WHERE id = e.workspace) AND seat = e.seat;
    PERFORM pombo.forget_names(e.workspace, listed.seats, listed.types, listed.days, ARRAY[e.customer]);
END $$;

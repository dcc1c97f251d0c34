-- Stores events, given as columns of one line each, and queues their routes; unless someone holds the workspace's lock,
-- the routes are stale or some of the events exist: then it changes nothing, and says so. Returns the subscriptions
-- whose offers it took, under `token`. It also saves the tap's cursor, `announced`, which needs the same lock.
-- `versions` are those of the events' customers, `changed` the stale ones among them, and `scattered` is for `scatter`.
-- An event without a payload was erased on its way.
-- `resting` are the workspace's own subscriptions that wait for a probe, and so need no wake-up.
CREATE OR REPLACE FUNCTION pombo.store(
    workspace_ text, routed_under bigint, announced bigint, routes jsonb, offers jsonb, token bigint,
    id_lines bytea, times_ms bytea, type_lines bytea, seats bytea, sources bytea,
    idempotency_keys bytea, ordering_keys bytea, deliver_ats bytea, payloads bytea,
    customers bytea, versions jsonb, scattered jsonb, traceparents bytea,
    OUT locked boolean, OUT stale boolean, OUT changed text[], OUT existing text[], OUT head_seq bigint,
    OUT leased text[], OUT resting text[]
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    ids_ text[] := pombo.text_column(id_lines);
    types text[] := pombo.text_column(type_lines);
    head pombo.heads;
    account integer;
    lowest text COLLATE "C";
    highest text COLLATE "C";
    lowests text[];
    highests text[];
    route record;
    subscription_ text;
    q pombo.queues;
BEGIN
    -- Held to commit, so that a reader who has seen sequence n has seen everything before it.
    -- Waiting for it would take one of the few turns that all workspaces share.
    SELECT * INTO head FROM pombo.heads WHERE workspace = workspace_ FOR NO KEY UPDATE SKIP LOCKED;
    locked := NOT FOUND;
    IF locked THEN
        RETURN;
    END IF;
    head_seq := head.last_seq;
    stale := head.routing_version <> routed_under;
    IF versions IS NOT NULL THEN
        SELECT array_agg(customer) INTO changed FROM pombo.changed_customers(workspace_, versions);
    END IF;
    SELECT min(id COLLATE "C"), max(id COLLATE "C") INTO lowest, highest FROM unnest(ids_) id;
    IF lowest <= head.highest_id THEN
        SELECT array_agg(r.lowest), array_agg(r.highest) INTO lowests, highests
        FROM (SELECT ARRAY(SELECT id FROM unnest(ids_) id WHERE id <= head.highest_id ORDER BY id COLLATE "C") OFFSET 0) AS late (ids),
             pombo.id_ranges(late.ids) r;
        SELECT array_agg(id) INTO existing FROM pombo.events_between(workspace_, lowests, highests);
    END IF;
    IF stale OR changed IS NOT NULL OR existing IS NOT NULL OR lowest IS NULL THEN
        RETURN;
    END IF;
    SELECT number, CASE WHEN NOT disabled THEN offers END INTO account, offers FROM pombo.workspaces WHERE id = workspace_;

    INSERT INTO pombo.events (seq, occurred_at, account_number, id, account_id, type, seat_id,
                              source, idempotency_key, ordering_key, deliver_at, payload, head, customer, traceparent)
    SELECT seq, timestamptz 'epoch' + ms::bigint * interval '1 millisecond', account, id, workspace_, type, seat,
           source, idempotency_key, ordering_key, deliver_at, coalesce(payload, 'null')::json,
           CASE WHEN payload IS NOT NULL THEN '' ELSE pombo.erased_head(
               id, type, source, timestamptz 'epoch' + ms::bigint * interval '1 millisecond', pombo.tenant_text(workspace_)) END,
           customer, traceparent
    -- In a select list the columns stream side by side; in FROM, each would be copied to a store first.
    FROM (SELECT generate_series(head.last_seq + 1, head.last_seq + cardinality(ids_)), unnest(ids_),
                 unnest(pombo.text_column(times_ms)), unnest(types), unnest(pombo.text_column(seats)),
                 unnest(pombo.text_column(sources)), unnest(pombo.text_column(idempotency_keys)),
                 unnest(pombo.text_column(ordering_keys)), unnest(pombo.text_column(deliver_ats)),
                 unnest(pombo.text_column(payloads)), unnest(pombo.text_column(customers)),
                 unnest(pombo.text_column(traceparents))
         ) AS e (seq, id, ms, type, seat, source, idempotency_key, ordering_key, deliver_at, payload, customer, traceparent);
    INSERT INTO pombo.event_types (workspace, type)
    SELECT DISTINCT workspace_, unnest(types) ON CONFLICT DO NOTHING;
    IF customers IS NOT NULL THEN
        INSERT INTO pombo.customer_heads AS known (workspace, customer, published)
        SELECT workspace_, customer, count(*) FROM unnest(pombo.text_column(customers)) customer
        WHERE customer IS NOT NULL GROUP BY customer
        ON CONFLICT (workspace, customer) DO UPDATE SET published = known.published + excluded.published;
    END IF;
    head_seq := head.last_seq + cardinality(ids_);
    UPDATE pombo.heads SET last_seq = head_seq, highest_id = greatest(highest_id, highest),
                           announced_seq = greatest(announced_seq, announced)
    WHERE workspace = workspace_;

    FOR route IN
        SELECT * FROM jsonb_to_recordset(routes)
            AS r (subscriptions text[], ids text[], keys text[], dues timestamptz[], since timestamptz, filter_error text,
                  is_unjudged boolean)
    LOOP
        -- On an ordered subscription, nothing may pass what waits to be judged.
        IF route.is_unjudged OR route.keys IS NOT NULL AND versions IS NOT NULL AND pombo.has_unjudged(route.subscriptions[1]) THEN
            INSERT INTO pombo.unjudged (subscription, ids) VALUES (route.subscriptions[1], route.ids);
            CONTINUE;
        END IF;
        IF route.filter_error IS NOT NULL THEN
            -- Its new revision also voids any offer.
            PERFORM pombo.hold(unnest(route.subscriptions), route.ids, route.filter_error);
        END IF;
        IF route.keys IS NULL AND route.dues IS NULL THEN
            leased := leased || pombo.fan_out(route.subscriptions, route.ids, route.since, offers, token);
            CONTINUE;
        END IF;
        FOREACH subscription_ IN ARRAY route.subscriptions LOOP
            q := pombo.enqueue_or_schedule(
                pombo.open_queue(subscription_), route.ids, route.keys, route.dues, route.since, true);
            PERFORM pombo.save_queue(q);
            IF NOT q.webhook THEN
                PERFORM pombo.wake(q);
            END IF;
        END LOOP;
    END LOOP;
    IF scattered IS NOT NULL THEN
        PERFORM pombo.scatter(scattered);
    END IF;
    SELECT array_agg(subscription) INTO resting FROM pombo.queues queue
    WHERE workspace = workspace_ AND customer IS NULL AND failures >= 3 AND pombo.rests_until(queue) IS NOT NULL;
    PERFORM pg_notify('pombo_events', workspace_);
END $$;

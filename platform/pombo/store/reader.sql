-- Searches by sequence, type and seat. Each asks the tables of days.sql which days to read.

CREATE OR REPLACE FUNCTION pombo.events_following_within(account integer, after_seq bigint, most integer, from_id text, before_id text)
RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM pombo.stored_events WHERE account_number = account AND seq > after_seq AND id >= from_id AND id < before_id
    ORDER BY seq LIMIT most;
END $$;

-- The next `most` events that are kept, and perhaps some later ones, in no order.
CREATE OR REPLACE FUNCTION pombo.events_following(workspace_ text, after_seq bigint, most integer)
RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    listed record;
    from_id text;
    e pombo.stored_events;
    seqs bigint[] := '{}';
BEGIN
    IF EXISTS (SELECT FROM pombo.unlisted_days) THEN
        RETURN QUERY SELECT * FROM pombo.events_following_within(account, after_seq, most, '', '~');
        RETURN;
    END IF;
    FOR listed IN
        SELECT day, first_seq FROM pombo.event_days
        WHERE account_number = account AND last_block >= after_seq >> 7 AND last_seq > after_seq ORDER BY first_seq
    LOOP
        IF cardinality(seqs) >= most THEN
            EXIT WHEN (SELECT count(*) FROM unnest(seqs) seq WHERE seq < listed.first_seq) >= most;
        END IF;
        from_id := pombo.day_floor(listed.day);
        FOR e IN
            -- `|| ''` keeps the planner from the index of ids, which does not give the order.
            (SELECT * FROM pombo.events_of_recent_days()
             WHERE pombo.are_recent(ARRAY[from_id]) AND account_number = account AND seq > after_seq
               AND id || '' >= from_id AND id || '' < (SELECT pombo.day_floor(listed.day + 1))
             ORDER BY seq LIMIT most)
            UNION ALL
            SELECT * FROM pombo.events_following_within(account, after_seq, most, from_id, pombo.day_floor(listed.day + 1))
            WHERE NOT pombo.are_recent(ARRAY[from_id])
        LOOP
            seqs := seqs || e.seq;
            RETURN NEXT e;
        END LOOP;
    END LOOP;
END $$;

-- The newest events between two ids. The only type '' stands for all. A filter reads the newest of each type from an
-- index, so its cost depends on the number of types, and not on how many events there are or how rare the matches.
CREATE OR REPLACE FUNCTION pombo.latest_within(
    workspace_ text, account integer, types text[], seat text, from_id text, before_id text, most integer
) RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF types = '{""}' THEN
        RETURN QUERY
        SELECT * FROM pombo.stored_events WHERE account_id = workspace_ AND id >= from_id AND id < before_id
        ORDER BY id DESC LIMIT most;
        RETURN;
    ELSIF cardinality(types) = 1 AND seat IS NULL THEN
        -- Far quicker to plan, which counts when a page spans many days.
        RETURN QUERY
        SELECT * FROM pombo.stored_events WHERE type = types[1] AND account_number = account AND id >= from_id AND id < before_id
        ORDER BY id DESC LIMIT most;
        RETURN;
    END IF;
    RETURN QUERY
    SELECT e.* FROM (
        SELECT id FROM unnest(types) AS wanted, LATERAL (
            (SELECT id FROM pombo.events
             WHERE seat IS NULL AND type = wanted AND account_number = account AND id >= from_id AND id < before_id
             ORDER BY id DESC LIMIT most)
            UNION ALL
            (SELECT id FROM pombo.events
             WHERE seat IS NOT NULL AND seat_id || ' ' || type = seat || ' ' || wanted AND seat_id IS NOT NULL
               AND account_number = account AND id >= from_id AND id < before_id
             ORDER BY id DESC LIMIT most)) newest
        ORDER BY id DESC LIMIT most
    ) page, LATERAL (
        SELECT * FROM pombo.stored_events WHERE account_id = workspace_ AND id = page.id AND id >= from_id AND id < before_id OFFSET 0) e
    ORDER BY page.id DESC;
END $$;

-- The last day, up to the given one, on which a workspace had events of a seat and type.
CREATE OR REPLACE FUNCTION pombo.last_day_with(account integer, seat_ text, type_ text, until date)
RETURNS SETOF date LANGUAGE sql STABLE AS $$
    SELECT day FROM pombo.event_type_days
    WHERE account_number = account AND seat = seat_ AND type = type_ AND day <= until ORDER BY day DESC LIMIT 1
$$;

-- A page of history. It goes back through the days that have a match, knowing the next such day of each type.
CREATE OR REPLACE FUNCTION pombo.newest_events(
    workspace_ text, pattern text, seat text, from_id text, before_id text, most integer
) RETURNS TABLE (ulid text, envelope bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    tenant text := pombo.tenant_text(workspace_);
    lowest text COLLATE "C" := greatest(from_id COLLATE "C", pombo.horizon_of(workspace_));
    first_day date := pombo.day_of(lowest);
    day_ date := pombo.day_of(before_id);
    seat_ text := coalesce(seat, '');
    is_filtered boolean := seat IS NOT NULL OR pattern <> '*';
    first_type text := rtrim(pattern, '*');
    last_type text := CASE WHEN is_filtered THEN replace(pattern, '*', '~') ELSE '' END;
    types text[];
    days date[];
    its_types text[];
    found_count integer;
BEGIN
    -- Each step skips to the last day of the next type.
    WITH RECURSIVE latest (type, day) AS (
        (SELECT type, day FROM pombo.event_type_days d
         WHERE account_number = account AND d.seat = seat_ AND type BETWEEN first_type AND last_type
         ORDER BY type DESC, day DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM latest, LATERAL (
            SELECT type, day FROM pombo.event_type_days d
            WHERE account_number = account AND d.seat = seat_ AND d.type >= first_type AND d.type < latest.type
            ORDER BY type DESC, day DESC LIMIT 1) next
    )
    SELECT array_agg(type), array_agg(CASE WHEN day <= day_ THEN day
                                           ELSE (SELECT * FROM pombo.last_day_with(account, seat_, type, day_)) END)
    INTO types, days FROM latest;

    IF EXISTS (SELECT FROM pombo.unlisted_days) THEN
        types := CASE WHEN is_filtered THEN ARRAY(
            SELECT type FROM pombo.event_types WHERE workspace = workspace_ AND type BETWEEN first_type AND last_type
        ) ELSE '{""}' END;
        RETURN QUERY SELECT e.id::text COLLATE "default", convert_to(pombo.envelope_with(e, tenant), 'UTF8')
        FROM pombo.latest_within(workspace_, account, types, seat, lowest, before_id, most) e;
        RETURN;
    END IF;
    LOOP
        day_ := (SELECT max(day) FROM unnest(days) day);
        EXIT WHEN (day_ >= first_day) IS NOT TRUE;
        its_types := ARRAY(SELECT types[n] FROM unnest(array_positions(days, day_)) n);
        RETURN QUERY SELECT e.id::text COLLATE "default", convert_to(pombo.envelope_with(e, tenant), 'UTF8')
        FROM pombo.latest_within(workspace_, account, its_types, seat, greatest(lowest, pombo.day_floor(day_)),
                                 least(before_id COLLATE "C", pombo.day_floor(day_ + 1)), most) e;
        GET DIAGNOSTICS found_count = ROW_COUNT;
        most := most - found_count;
        EXIT WHEN most <= 0;
        days := ARRAY(
            SELECT CASE WHEN day = day_ THEN (SELECT * FROM pombo.last_day_with(account, seat_, type, day_ - 1)) ELSE day END
            FROM unnest(types, days) AS latest (type, day));
    END LOOP;
END $$;

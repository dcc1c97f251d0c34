-- Reading `pombo.events` at a cost that does not grow with its partitions.
--
-- A plan that is kept holds and locks every partition that constants do not rule out. So nothing names the table in
-- such a plan but `events_of_recent_days`, and any other day is read with a plan made for that day alone.

-- The bounds of the recent days. They are not immutable, but saying so makes them constants of a plan, and the
-- next day's new partition ends that plan. Bounds that are out of date cost time, and change no result.
CREATE OR REPLACE FUNCTION pombo.recent_from() RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN pombo.day_floor((now() AT TIME ZONE 'UTC' - interval '1 hour')::date);
END $$;

CREATE OR REPLACE FUNCTION pombo.recent_before() RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN pombo.day_floor((now() AT TIME ZONE 'UTC' + interval '25 hours')::date);
END $$;

-- Use it in the statement that reads `events_of_recent_days`: another statement's plan may have other bounds.
CREATE OR REPLACE FUNCTION pombo.are_recent(ids text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT pombo.recent_from() COLLATE "C" <= ALL (ids) AND pombo.recent_before() COLLATE "C" > ALL (ids)
$$;

CREATE OR REPLACE FUNCTION pombo.events_of_recent_days() RETURNS SETOF pombo.stored_events LANGUAGE sql STABLE AS $$
    SELECT * FROM pombo.stored_events WHERE id >= pombo.recent_from() AND id < pombo.recent_before()
$$;

CREATE OR REPLACE FUNCTION pombo.events_of_any_day(workspace_ text, lowests text[], highests text[])
RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    from_id text COLLATE "C" := '';
    before_id text COLLATE "C";
    id_ text COLLATE "C";
BEGIN
    LOOP
        before_id := from_id;
        from_id := NULL;
        FOREACH id_ IN ARRAY lowests LOOP
            from_id := least(from_id, CASE WHEN id_ >= before_id THEN id_ END);
        END LOOP;
        EXIT WHEN from_id IS NULL;
        before_id := pombo.day_floor(pombo.day_of(from_id) + 1);
        RETURN QUERY
        SELECT e.* FROM unnest(lowests, highests) AS wanted (lowest, highest), LATERAL (
            SELECT * FROM pombo.stored_events
            WHERE account_id = workspace_ AND id BETWEEN lowest AND highest AND id >= from_id AND id < before_id OFFSET 0) e
        WHERE lowest >= from_id AND lowest < before_id;
        from_id := before_id;
    END LOOP;
END $$;

-- The events in these ranges of ids, each of which lies within a day. For single ids, give them twice.
-- The arguments must be variables, or Postgres does not inline it.
CREATE OR REPLACE FUNCTION pombo.events_between(workspace_ text, lowests text[], highests text[])
RETURNS SETOF pombo.stored_events LANGUAGE sql STABLE AS $$
    SELECT e.* FROM unnest(lowests, highests) AS wanted (lowest, highest), LATERAL (
        SELECT * FROM pombo.events_of_recent_days() WHERE account_id = workspace_ AND id BETWEEN lowest AND highest OFFSET 0) e
    WHERE pombo.are_recent(lowests)
    UNION ALL
    SELECT * FROM pombo.events_of_any_day(workspace_, lowests, highests) WHERE NOT pombo.are_recent(lowests)
$$;

-- The events with these ids, for a caller that sets no planner options of its own.
CREATE OR REPLACE FUNCTION pombo.events_with_ids(workspace_ text, ids text[]) RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM pombo.events_between(workspace_, ids, ids);
END $$;

-- A workspace's events with a lower id have expired, by the operator's retention or by its own.
CREATE OR REPLACE FUNCTION pombo.horizon_of(workspace_ text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest((SELECT horizon FROM pombo.policy), (SELECT horizon FROM pombo.workspace_retention WHERE workspace = workspace_));
END $$;

-- Those of these ids whose events are erased. A workspace that has had no erasure pays for one index lookup.
CREATE OR REPLACE FUNCTION pombo.erased_among(workspace_ text, ids text[]) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM pombo.erasure_heads WHERE workspace = workspace_) THEN
        RETURN QUERY SELECT id::text COLLATE "default" FROM pombo.events_with_ids(workspace_, ids) WHERE pombo.is_erased(head);
    END IF;
END $$;

-- A page of history. A filter reads the newest of each matching type from an index, so its cost depends on the
-- number of those types, and not on how many events there are or how rare the matches.
CREATE OR REPLACE FUNCTION pombo.newest_events(
    workspace_ text, pattern text, seat text, from_id text, before_id text, most integer
) RETURNS TABLE (ulid text, envelope bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    lowest text := greatest(from_id, (SELECT horizon FROM pombo.policy));
    first_type text := rtrim(pattern, '*');
    last_type text := replace(pattern, '*', '~');
    page text[];
BEGIN
    IF seat IS NOT NULL THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE seat_id || ' ' || e.type = seat || ' ' || t.type AND seat_id IS NOT NULL
                  AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSIF pattern <> '*' THEN
        page := ARRAY(
            SELECT id FROM pombo.event_types t, LATERAL (
                SELECT id FROM pombo.events e
                WHERE e.type = t.type AND account_number = account AND id >= lowest AND id < before_id
                ORDER BY id DESC LIMIT most) newest
            WHERE t.workspace = workspace_ AND t.type BETWEEN first_type AND last_type ORDER BY id DESC LIMIT most);
    ELSE
        page := ARRAY(SELECT id FROM pombo.events WHERE account_id = workspace_ AND id >= lowest AND id < before_id
                      ORDER BY id DESC LIMIT most);
    END IF;
    RETURN QUERY
    SELECT listed, (SELECT convert_to(pombo.envelope(e), 'UTF8') FROM pombo.events e
                    WHERE account_id = workspace_ AND id = listed)
    FROM unnest(page) listed;
END $$;

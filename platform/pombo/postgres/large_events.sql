-- Bounds in bytes. A reader takes events until the large ones among them make up `read_bytes`, and so always at least one.

-- The same as `READ_BYTES` in large_events.py.
CREATE OR REPLACE FUNCTION pombo.read_bytes() RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT 4 * 1024 * 1024
$$;

CREATE OR REPLACE FUNCTION pombo.has_large_events(workspace_ text, from_id text DEFAULT '', before_id text DEFAULT '~')
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM pombo.large_events WHERE workspace = workspace_ AND id >= from_id AND id < before_id
            ORDER BY id LIMIT 1) IS NOT NULL;
END $$;

-- The large ones among ascending ids, such as a chunk's, each with its place there.
CREATE OR REPLACE FUNCTION pombo.large_among(workspace_ text, ids text[]) RETURNS TABLE (place integer, bytes integer)
LANGUAGE sql STABLE AS $$
    SELECT array_position(ids, id), bytes FROM pombo.large_events
    WHERE workspace = workspace_ AND id BETWEEN ids[1] AND ids[cardinality(ids)] AND array_position(ids, id) > 0 OFFSET 0
$$;

CREATE OR REPLACE FUNCTION pombo.large_bytes(workspace_ text, id_ text) RETURNS integer LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN coalesce((SELECT bytes FROM pombo.large_events WHERE workspace = workspace_ AND id = id_), 0);
END $$;

-- An id's bucket, which `attempts.tick` holds and so can never change: the 32 ms in which it was made.
-- It sorts before all of their ids.
CREATE OR REPLACE FUNCTION pombo.id_bucket(id text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT left(id, 9) $$;

-- The microseconds lead the random part, so that the ids of one transaction ascend.
CREATE OR REPLACE FUNCTION pombo.new_ulid() RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(substr('0123456789ABCDEFGHJKMNPQRSTVWXYZ', substring(bits FROM 5 * i + 1 FOR 5)::integer + 1, 1), '' ORDER BY i)
    FROM (SELECT (us / 1000)::bit(50) || (us % 1000)::bit(10) || ('x' || md5(gen_random_uuid()::text))::bit(70) AS bits
          FROM (SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS us) clock) ulid,
         generate_series(0, 25) i
$$;

-- The UTC day of an id, or of a bound on ids.
CREATE OR REPLACE FUNCTION pombo.day_of(id text) RETURNS date LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    bucket bigint := 0;
BEGIN
    IF id COLLATE "C" >= '8' THEN
        RETURN 'infinity';
    END IF;
    FOR place IN 1..9 LOOP
        bucket := bucket * 32 + strpos('0123456789ABCDEFGHJKMNPQRSTVWXYZ', substr(id, place, 1)) - 1;
    END LOOP;
    RETURN date '1970-01-01' + (bucket / (86400000 / 32))::integer;
END $$;

-- Sorts before the ids of this day, and after the earlier ones. It is the lower bound of the day's partition.
CREATE OR REPLACE FUNCTION pombo.day_floor(day date) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    ms bigint := (day - date '1970-01-01') * 86400000::bigint;
    id text := '';
BEGIN
    FOR shift IN REVERSE 45..0 BY 5 LOOP
        id := id || substr('0123456789ABCDEFGHJKMNPQRSTVWXYZ', (ms >> shift & 31)::integer + 1, 1);
    END LOOP;
    RETURN id;
END $$;

-- The number in an id's last two characters, which counts the events of one call.
CREATE OR REPLACE FUNCTION pombo.id_counter(id text) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT 32 * strpos('0123456789ABCDEFGHJKMNPQRSTVWXYZ', substr(id, 25, 1))
           + strpos('0123456789ABCDEFGHJKMNPQRSTVWXYZ', substr(id, 26, 1)) - 33
$$;

-- Ascending ids as ranges that no other id can lie in. One call's events make one range, which is read in one go.
CREATE OR REPLACE FUNCTION pombo.id_ranges(ids text[]) RETURNS TABLE (lowest text, highest text) LANGUAGE sql IMMUTABLE AS $$
    WITH whole AS NOT MATERIALIZED (
        SELECT cardinality(ids) = 1
               OR starts_with(ids[cardinality(ids)], left(ids[1], 24))
                  AND pombo.id_counter(ids[cardinality(ids)]) - pombo.id_counter(ids[1]) + 1 = cardinality(ids) AS is_one
    )
    SELECT ids[1], ids[cardinality(ids)] FROM whole WHERE is_one
    UNION ALL
    SELECT min(id COLLATE "C"), max(id COLLATE "C") FROM whole, unnest(ids) WITH ORDINALITY AS item (id, n)
    WHERE NOT is_one GROUP BY left(id, 24) COLLATE "C", pombo.id_counter(id) - n
$$;

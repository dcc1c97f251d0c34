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

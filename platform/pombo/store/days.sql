-- Keeps `event_days` and `event_type_days`, by which searches find their partitions.

-- The entries of `event_type_days` under which an event is found.
CREATE OR REPLACE FUNCTION pombo.search_keys(seat_id text, type_ text) RETURNS TABLE (seat text, type text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT * FROM (VALUES ('', ''), ('', type_), (seat_id, type_)) AS entry (seat, type) WHERE seat IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION pombo.list_new_events() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off AS $$
BEGIN
    WITH buckets AS (
        SELECT account_number, pombo.day_of(pombo.id_bucket(id)) AS day, seat_id, type, min(seq) AS first_seq, max(seq) AS last_seq
        FROM added GROUP BY account_number, pombo.id_bucket(id), seat_id, type
    ), days AS (
        INSERT INTO pombo.event_days AS known (account_number, day, first_seq, last_seq)
        SELECT account_number, day, min(first_seq), max(last_seq) FROM buckets GROUP BY account_number, day
        ON CONFLICT (day, account_number) DO UPDATE
        SET first_seq = least(known.first_seq, excluded.first_seq), last_seq = greatest(known.last_seq, excluded.last_seq)
    )
    INSERT INTO pombo.event_type_days (account_number, day, seat, type)
    SELECT DISTINCT account_number, day, entry.seat, entry.type FROM buckets b, pombo.search_keys(b.seat_id, b.type) entry
    ORDER BY 1, 2, 3, 4 -- as `list_a_day` does, so that the two cannot deadlock
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- Lists the events of one of `unlisted_days`, and returns whether there was such a day. Storing goes on meanwhile.
CREATE OR REPLACE FUNCTION pombo.list_a_day() RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    day_ date := (SELECT min(day) FROM pombo.unlisted_days);
    from_id text := pombo.day_floor(day_);
    before_id text := pombo.day_floor(day_ + 1);
BEGIN
    -- All is read before anything is written, so that the store waits for these rows' locks only briefly.
    WITH kinds AS MATERIALIZED (
        SELECT account_number, seat_id, type, min(seq) AS first_seq, max(seq) AS last_seq FROM pombo.events
        WHERE id >= from_id AND id < before_id GROUP BY account_number, seat_id, type
    ), days AS (
        INSERT INTO pombo.event_days AS known (account_number, day, first_seq, last_seq)
        SELECT account_number, day_, min(first_seq), max(last_seq) FROM kinds GROUP BY account_number
        ON CONFLICT (day, account_number) DO UPDATE
        SET first_seq = least(known.first_seq, excluded.first_seq), last_seq = greatest(known.last_seq, excluded.last_seq)
    )
    INSERT INTO pombo.event_type_days (account_number, day, seat, type)
    SELECT DISTINCT account_number, day_, entry.seat, entry.type FROM kinds k, pombo.search_keys(k.seat_id, k.type) entry
    ORDER BY 1, 2, 3, 4 ON CONFLICT DO NOTHING;
    DELETE FROM pombo.unlisted_days WHERE day = day_;
    RETURN day_ IS NOT NULL;
END $$;

-- Once: the trigger lists every later event, and the days that exist by then are noted as unlisted.
-- It waits for every statement that is storing, so it is no part of installing the functions.
CREATE OR REPLACE FUNCTION pombo.start_listing() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pombo.events'::regclass AND tgname = 'list_new_events') THEN
        CREATE OR REPLACE TRIGGER list_new_events AFTER INSERT ON pombo.events REFERENCING NEW TABLE AS added
            FOR EACH STATEMENT EXECUTE FUNCTION pombo.list_new_events();
        INSERT INTO pombo.unlisted_days (day)
        SELECT to_date(right(relname, 8), 'YYYYMMDD') FROM pg_class
        WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ '^events_[0-9]{8}$'
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

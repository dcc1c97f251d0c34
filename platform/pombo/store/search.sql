-- Finding events by idempotency key, ordering key or customer. The indexes of postgres/indexes.py hold only a hash of
-- each, so whatever they give is checked again.

-- A day's Bloom filter has words of 64 bits. A key sets up to five bits of one word, so a search reads only that word.
CREATE OR REPLACE FUNCTION pombo.bloom_word(hash bigint, words integer) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT ((hash >> 32 & 2147483647) % words)::integer
$$;

CREATE OR REPLACE FUNCTION pombo.bloom_bits(hash bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (1::bigint << (hash & 63)::integer) | (1::bigint << (hash >> 6 & 63)::integer)
           | (1::bigint << (hash >> 12 & 63)::integer) | (1::bigint << (hash >> 18 & 63)::integer)
           | (1::bigint << (hash >> 24 & 63)::integer)
$$;

-- Makes the Bloom filter of a workspace's day. It is one statement, so `last_seq` tells exactly which events it covers.
CREATE OR REPLACE FUNCTION pombo.summarize_keys(account integer, day_ date) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    workspace_ text := (SELECT id FROM pombo.workspaces WHERE number = account);
    from_id text := pombo.day_floor(day_);
    before_id text := pombo.day_floor(day_ + 1);
BEGIN
    WITH hashes AS MATERIALIZED (
        SELECT DISTINCT hash FROM (
            SELECT unnest(ARRAY[hashtextextended(idempotency_key, account), hashtextextended(ordering_key, account),
                                hashtextextended(customer, account)]) AS hash
            FROM pombo.events
            WHERE account_id = workspace_ AND id >= from_id AND id < before_id
              AND num_nonnulls(idempotency_key, ordering_key, customer) > 0) keys
        WHERE hash IS NOT NULL
    ), size AS MATERIALIZED (
        SELECT count(*)::integer / 3 + 1 AS words FROM hashes
    ), filled AS (
        SELECT place, bit_or(bits) AS word
        FROM (SELECT pombo.bloom_word(hash, words), pombo.bloom_bits(hash) FROM hashes, size
              UNION ALL
              SELECT generate_series(0, words - 1), 0 FROM size) AS parts (place, bits)
        GROUP BY place
    )
    INSERT INTO pombo.event_key_days (account_number, day, last_seq, bloom)
    SELECT account, day_, last_seq, (SELECT string_agg(int8send(word), '' ORDER BY place) FROM filled)
    FROM pombo.event_days WHERE account_number = account AND day = day_ FOR KEY SHARE
    ON CONFLICT (account_number, day) DO UPDATE SET last_seq = excluded.last_seq, bloom = excluded.bloom;
END $$;

-- The days of a workspace that may hold a key, each with bounds on its sequence numbers.
CREATE OR REPLACE FUNCTION pombo.days_with_key(account integer, hash bigint, first_day date, last_day date)
RETURNS SETOF pombo.event_days LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    bits bigint := pombo.bloom_bits(hash);
BEGIN
    IF EXISTS (SELECT FROM pombo.unlisted_days) THEN
        RETURN QUERY
        SELECT 0::bigint, 9223372036854775807, 0::bigint, account, day
        FROM pg_class, to_date(substring(relname FROM '^events_([0-9]{8})$'), 'YYYYMMDD') AS day
        WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND day BETWEEN first_day AND last_day;
        RETURN;
    END IF;
    RETURN QUERY
    SELECT d.* FROM pombo.event_days d
    WHERE account_number = account AND day + 0 BETWEEN first_day AND last_day
      -- Hashed, where a join planned for few rows would be a nested loop.
      AND (day, last_seq) NOT IN (
          SELECT day, last_seq FROM pombo.event_key_days
          WHERE account_number = account AND day BETWEEN first_day AND last_day
            AND bits & ('x' || encode(substring(bloom FROM 8 * pombo.bloom_word(hash, octet_length(bloom) / 8) + 1 FOR 8),
                                      'hex'))::bit(64)::bigint <> bits);
END $$;

-- A page of history, by at least one of the three keys. It walks the events of the most selective one. After
-- `most_read` of them it gives up at the next millisecond, with a row that has only the cursor from which to go on:
-- a time, because the id of an event that did not match is not for a customer to see.
CREATE OR REPLACE FUNCTION pombo.newest_with_keys(
    workspace_ text, pattern text, seat text, from_id text, before_id text, most integer,
    idempotency_key_ text, ordering_key_ text, customer_ text, from_time timestamptz, to_time timestamptz, most_read integer
) RETURNS TABLE (ulid text, envelope bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    tenant text := pombo.tenant_text(workspace_);
    hash bigint := hashtextextended(coalesce(idempotency_key_, ordering_key_, customer_), account);
    lowest text COLLATE "C" := greatest(from_id COLLATE "C", pombo.horizon_of(workspace_));
    first_type text COLLATE "C" := rtrim(pattern, '*');
    last_type text COLLATE "C" := replace(pattern, '*', '~');
    day_ date;
    day_from text COLLATE "C";
    day_before text COLLATE "C";
    e pombo.stored_events;
    last_read text;
BEGIN
    FOR day_ IN SELECT day FROM pombo.days_with_key(account, hash, pombo.day_of(lowest), pombo.day_of(before_id)) ORDER BY day DESC
    LOOP
        day_from := greatest(lowest, pombo.day_floor(day_));
        day_before := least(before_id COLLATE "C", pombo.day_floor(day_ + 1));
        FOR e IN
            SELECT * FROM pombo.stored_events
            WHERE id >= day_from AND id < day_before AND CASE
                WHEN idempotency_key_ IS NOT NULL THEN
                    idempotency_key IS NOT NULL AND hashtextextended(idempotency_key, account_number) = hash
                WHEN ordering_key_ IS NOT NULL THEN
                    ordering_key IS NOT NULL AND hashtextextended(ordering_key, account_number) = hash
                    AND occurred_at BETWEEN from_time AND to_time
                ELSE customer IS NOT NULL AND hashtextextended(customer, account_number) = hash
                     AND occurred_at BETWEEN from_time AND to_time END
            ORDER BY occurred_at DESC, id DESC
        LOOP
            IF most_read <= 0 AND left(e.id, 10) <> left(last_read, 10) THEN
                RETURN QUERY SELECT rpad(left(last_read, 10), 26, '0'), NULL::bytea;
                RETURN;
            END IF;
            most_read := most_read - 1;
            last_read := e.id;
            IF e.account_number = account AND e.type BETWEEN first_type AND last_type AND (seat IS NULL OR e.seat_id = seat)
               AND (idempotency_key_ IS NULL OR e.idempotency_key = idempotency_key_)
               AND (ordering_key_ IS NULL OR e.ordering_key = ordering_key_) AND (customer_ IS NULL OR e.customer = customer_)
            THEN
                ulid := e.id;
                envelope := convert_to(pombo.envelope_with(e, tenant), 'UTF8');
                RETURN NEXT;
                most := most - 1;
                IF most <= 0 THEN
                    RETURN;
                END IF;
            END IF;
        END LOOP;
    END LOOP;
END $$;

-- A customer's next `most` events between two ids, by sequence, and perhaps some later ones, in no order.
CREATE OR REPLACE FUNCTION pombo.customer_events_after(
    workspace_ text, customer_ text, after_seq bigint, most integer, from_id text, before_id text
) RETURNS SETOF pombo.stored_events LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    account integer := (SELECT number FROM pombo.workspaces WHERE id = workspace_);
    hash bigint := hashtextextended(customer_, account);
    listed record;
    day_from text COLLATE "C";
    day_before text COLLATE "C";
    e pombo.stored_events;
    seqs bigint[] := '{}';
BEGIN
    FOR listed IN
        SELECT day, first_seq FROM pombo.days_with_key(account, hash, pombo.day_of(from_id), pombo.day_of(before_id))
        WHERE last_seq > after_seq ORDER BY first_seq
    LOOP
        IF cardinality(seqs) >= most THEN
            EXIT WHEN (SELECT count(*) FROM unnest(seqs) seq WHERE seq < listed.first_seq) >= most;
        END IF;
        day_from := greatest(from_id COLLATE "C", pombo.day_floor(listed.day));
        day_before := least(before_id COLLATE "C", pombo.day_floor(listed.day + 1));
        FOR e IN
            -- `+ 0` keeps the planner from the index of the whole workspace's sequence.
            SELECT * FROM pombo.stored_events
            WHERE hashtextextended(customer, account_number) = hash AND seq > after_seq AND id >= day_from AND id < day_before
              AND customer = customer_ AND account_number + 0 = account
            ORDER BY seq LIMIT most
        LOOP
            seqs := seqs || e.seq;
            RETURN NEXT e;
        END LOOP;
    END LOOP;
END $$;

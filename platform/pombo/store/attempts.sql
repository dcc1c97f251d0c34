-- A subscription's attempts. A row of `attempts` holds several, each with the time at which it began.

-- An index holds the results of these three, so they can never change.
CREATE OR REPLACE FUNCTION pombo.extremes(times_ms bigint[]) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    ms bigint;
    lowest bigint;
    highest bigint;
BEGIN
    FOREACH ms IN ARRAY times_ms LOOP
        lowest := least(lowest, ms);
        highest := greatest(highest, ms);
    END LOOP;
    RETURN ARRAY[lowest, highest];
END $$;

-- Postgres inlines these two, so a row with one time calls no function.
CREATE OR REPLACE FUNCTION pombo.earliest(times_ms bigint[]) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN cardinality(times_ms) = 1 THEN times_ms[1] ELSE (pombo.extremes(times_ms))[1] END
$$;

CREATE OR REPLACE FUNCTION pombo.latest(times_ms bigint[]) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN cardinality(times_ms) = 1 THEN times_ms[1] ELSE (pombo.extremes(times_ms))[2] END
$$;

-- The rows of one outcome that hold the newest `most` attempts from before a millisecond, and all attempts of that one.
CREATE OR REPLACE FUNCTION pombo.attempt_rows(
    subscription_ text, succeeded boolean, from_ms bigint, to_ms bigint, logged_from timestamptz, most integer
) RETURNS TABLE (logged_at timestamptz, status smallint, error text, response text, ids text[], times_ms bigint[],
                 durations_ms integer[]) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    -- The attempts of one row were under way together, and none may take more than half of this.
    widest_ms constant integer := 60000;
    hash bigint := hashtextextended(subscription_, succeeded::integer);
    latest_ms bigint;
    earliest_ms bigint;
    enough_from_ms bigint;
    rows_left integer := most;
    last_latest_ms bigint;
BEGIN
    FOR logged_at, status, error, response, ids, times_ms, durations_ms, latest_ms, earliest_ms IN
        SELECT a.logged_at, a.status, a.error, a.response, a.ids, a.times_ms, a.durations_ms,
               pombo.latest(a.times_ms), pombo.earliest(a.times_ms)
        FROM pombo.attempts a
        WHERE hashtextextended(a.subscription, (a.error IS NULL)::integer) = hash AND a.subscription = subscription_
          AND pombo.latest(a.times_ms) BETWEEN from_ms AND to_ms + widest_ms AND pombo.earliest(a.times_ms) <= to_ms
          AND a.logged_at >= logged_from
        ORDER BY pombo.latest(a.times_ms) DESC
    LOOP
        -- Either enough attempts are newer than all that follow, or enough rows have one that is.
        EXIT WHEN most <= 0 AND latest_ms < enough_from_ms OR rows_left <= 0 AND latest_ms < last_latest_ms;
        RETURN NEXT;
        IF latest_ms < to_ms THEN
            rows_left := rows_left - 1;
            last_latest_ms := latest_ms;
            IF most > 0 THEN
                most := most - cardinality(ids);
                enough_from_ms := least(enough_from_ms, earliest_ms);
            END IF;
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION pombo.note_deleted_queues() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pombo.deleted_subscriptions (subscription, workspace, customer)
    SELECT subscription, workspace, customer FROM deleted ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- A trigger also sees what an earlier release deletes. Making it waits for every writer of the ledger, so it is no part
-- of installing the functions.
CREATE OR REPLACE FUNCTION pombo.start_noting_deletions() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pombo.queues'::regclass AND tgname = 'note_deleted_queues') THEN
        CREATE OR REPLACE TRIGGER note_deleted_queues AFTER DELETE ON pombo.queues REFERENCING OLD TABLE AS deleted
            FOR EACH STATEMENT EXECUTE FUNCTION pombo.note_deleted_queues();
    END IF;
END $$;

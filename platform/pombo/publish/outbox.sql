-- Users call `record_event`, `record_event_v2` and `is_disabled` from their own processes, and grant rights on them by
-- name. So these keep their signatures and get no overload. Replacing a function keeps its grants.

-- An event is accepted when its transaction commits, so a subscription made while that was open must get it.
CREATE OR REPLACE FUNCTION pombo.stamp_commit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF TG_TABLE_NAME = 'outbox' THEN
        UPDATE pombo.outbox SET recorded_at = clock_timestamp() WHERE number = NEW.number;
    ELSE
        UPDATE pombo.outbox_v2 SET recorded_at = clock_timestamp() WHERE number = NEW.number;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION pombo.nesting_depth(data json) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(max(depth), 0)::integer FROM (
        SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY n) AS depth
        FROM string_to_table(regexp_replace(data::text, '"(?:[^"\\]|\\.)*"|[^][{}"]+', '', 'g'), NULL)
            WITH ORDINALITY AS token (bracket, n)) walk
$$;

-- Records an event that is known to be valid, in any workspace's state. Returns its id without the prefix.
CREATE OR REPLACE FUNCTION pombo.put_in_outbox(
    workspace_ text, type_ text, data_ json, source_ text, seat_ text, key text,
    ordering_key_ text, deliver_at_ text, customer_ text
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    id_ text := pombo.new_ulid();
    needs_v2 boolean := num_nonnulls(ordering_key_, deliver_at_, customer_) > 0;
    first record;
BEGIN
    IF key IS NOT NULL THEN
        SELECT * INTO first
        FROM pombo.claim_keys(workspace_, ARRAY[key], ARRAY[id_], (SELECT idempotency_window FROM pombo.policy), true);
        IF first.stored THEN
            RETURN first.first_id;
        END IF;
        id_ := coalesce(first.first_id, id_);
    END IF;
    -- An event must not overtake one that waits there.
    IF NOT needs_v2 THEN
        PERFORM FROM pombo.outbox_v2 WHERE workspace = workspace_ ORDER BY number DESC LIMIT 1;
        needs_v2 := FOUND;
    END IF;
    IF needs_v2 THEN
        INSERT INTO pombo.outbox_v2 (workspace, id, type, source, seat, idempotency_key, data, ordering_key, deliver_at, customer)
        VALUES (workspace_, id_, type_, source_, seat_, key, data_, ordering_key_, deliver_at_, customer_);
    ELSE
        INSERT INTO pombo.outbox (workspace, id, type, source, seat, idempotency_key, data)
        VALUES (workspace_, id_, type_, source_, seat_, key, data_);
    END IF;
    RETURN id_;
END $$;

CREATE OR REPLACE FUNCTION pombo.emit(workspace_ text, type_ text, data_ json, source_ text, seat_ text, key text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN pombo.put_in_outbox(workspace_, type_, data_, source_, seat_, key, NULL, NULL, NULL);
END $$;

-- Null for a workspace that does not exist. A role that records events can ask this without reading any table.
CREATE OR REPLACE FUNCTION pombo.is_disabled(workspace text) RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
    SELECT disabled FROM pombo.workspaces WHERE id = workspace
$$;

CREATE OR REPLACE FUNCTION pombo.record_event_v2(
    workspace text, type text, data json, source text, seat text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    ordering_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, customer text DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_disabled boolean := pombo.is_disabled(workspace);
    control constant text := '[\u0001-\u001f\u007f-\u009f]';
    problem text := CASE
        WHEN is_disabled IS NULL THEN 'not_found: no workspace has this id'
        WHEN is_disabled THEN 'events_disabled: the workspace is disabled'
        WHEN (octet_length(type) <= 128 AND type COLLATE "C" ~ '^[a-z0-9_-]+(\.[a-z0-9_-]+)*$') IS NOT TRUE
            THEN 'invalid_type: type must be words of a-z, 0-9, _ and - joined by single dots, at most 128 bytes'
        WHEN data IS NULL THEN 'data_required: data is required; pass the JSON null for none'
        WHEN octet_length(data::text) > 16384 THEN 'payload_too_large: data must be at most 16384 bytes'
        WHEN pombo.nesting_depth(data) > 64 THEN 'invalid_event: data must be nested at most 64 deep'
        WHEN (char_length(source) BETWEEN 1 AND 128 AND source !~ control) IS NOT TRUE
            THEN 'invalid_event: source must be 1 to 128 characters, without control characters'
        WHEN seat COLLATE "C" !~ '^[A-Za-z0-9_.:-]{1,128}$'
            THEN 'invalid_event: seat must be 1 to 128 of A-Z, a-z, 0-9, _, ., : and -'
        WHEN octet_length(idempotency_key) NOT BETWEEN 1 AND 256 OR idempotency_key ~ control
            THEN 'invalid_idempotency_key: idempotency_key must be 1 to 256 bytes, without control characters'
        WHEN octet_length(ordering_key) NOT BETWEEN 1 AND 256 OR ordering_key ~ control
            THEN 'invalid_event: ordering_key must be 1 to 256 bytes, without control characters'
        WHEN deliver_at NOT BETWEEN '0001-01-01Z' AND clock_timestamp() + interval '720 hours'
            THEN 'invalid_event: deliver_at must be a time from the year 1 on, at most 30 days ahead'
        WHEN customer COLLATE "C" !~ '^[A-Za-z0-9_.:-]{1,128}$'
            THEN 'invalid_event: customer must be 1 to 128 of A-Z, a-z, 0-9, _, ., : and -'
    END;
    due text := replace(to_char(deliver_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '000Z', 'Z');
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    RETURN 'evt_' || pombo.put_in_outbox(workspace, type, data, source, seat, idempotency_key, ordering_key, due, customer);
END $$;

CREATE OR REPLACE FUNCTION pombo.record_event(
    workspace text, type text, data json, source text, seat text DEFAULT NULL, idempotency_key text DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pombo.record_event_v2(workspace, type, data, source, seat, idempotency_key);
END $$;

-- It runs with its owner's rights, so only those get it who hold `record_event`. A grantee of 0 is everyone.
REVOKE EXECUTE ON FUNCTION pombo.record_event_v2 FROM PUBLIC;
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT grantee, is_grantable FROM pg_proc, aclexplode(proacl)
        WHERE oid = 'pombo.record_event'::regproc AND grantee <> proowner
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION pombo.record_event_v2 TO %s %s',
                       CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END,
                       CASE WHEN held.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
END $$;

-- The receipt, the channel's state and the event commit together. `state_` is set for a pairing status only.
-- `checked`, `stored`, `shared` and `shared_unless` are described at `interface.OtherKeys`.
CREATE OR REPLACE FUNCTION pombo.apply_provider_event_v2(
    provider_ text, identity_ text, digest_ bytea, type_ text, data_ json, state_ text, at_ms bigint,
    has_message boolean, checked bytea[], stored bytea[], shared bytea, shared_unless jsonpath, exact_key_ boolean,
    OUT outcome text, OUT receipt pombo.provider_receipts
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off AS $$ -- a plan made while the tables were small is kept
DECLARE
    channel pombo.channels;
    event_id_ text;
    shared_is_exact boolean;
BEGIN
    -- Held to commit, so that two processors take turns, and nothing lands after a delete has answered.
    SELECT * INTO channel FROM pombo.channels WHERE provider = provider_ AND identity = identity_ FOR UPDATE;

    shared_is_exact := shared IS NOT NULL AND EXISTS (
        SELECT FROM pombo.exact_provider_keys WHERE digest = shared AND workspace = channel.workspace);

    -- A message that is owed is owed also if its channel has gone since.
    SELECT * INTO receipt FROM pombo.provider_receipts
    WHERE digest = ANY (checked || digest_ || shared) AND (workspace = channel.workspace OR message_unsent)
      AND (digest = digest_ OR digest = ANY (checked) OR NOT shared_is_exact)
    ORDER BY digest = digest_ DESC, message_unsent DESC LIMIT 1;

    IF receipt.digest = shared AND NOT shared_is_exact THEN
        IF EXISTS (SELECT FROM pombo.events_with_ids(receipt.workspace, ARRAY[receipt.event_id]) e
                   WHERE e.payload::jsonb @@ shared_unless) THEN
            receipt := NULL;
        ELSE
            -- It stood for one event. From now on that is this one, and the others that share its key get through.
            UPDATE pombo.provider_receipts SET digest = digest_
            WHERE digest = shared AND workspace = receipt.workspace RETURNING * INTO receipt;
            INSERT INTO pombo.exact_provider_keys (digest, workspace) VALUES (digest_, receipt.workspace) ON CONFLICT DO NOTHING;
        END IF;
    END IF;

    outcome := CASE WHEN receipt.digest IS NOT NULL THEN 'duplicate' WHEN channel.workspace IS NULL THEN 'dropped' END;
    IF outcome IS NOT NULL THEN
        RETURN;
    END IF;

    outcome := CASE WHEN at_ms < channel.status_at_ms OR state_ = channel.state THEN 'ignored' ELSE 'recorded' END;
    IF state_ IS NOT NULL AND (at_ms < channel.status_at_ms) IS NOT TRUE THEN
        UPDATE pombo.channels SET state = state_, status_at_ms = coalesce(at_ms, status_at_ms)
        WHERE provider = provider_ AND identity = identity_;
        SELECT to_json(payload) INTO data_
        FROM (VALUES (provider_, identity_, state_, channel.state)) payload (provider, identity, state, previous_state);
    END IF;
    IF outcome = 'recorded' THEN
        event_id_ := pombo.emit(channel.workspace, type_, data_, 'workers', channel.seat, NULL);
        PERFORM pg_notify('pombo_outbox', '');
    END IF;
    INSERT INTO pombo.provider_receipts (digest, workspace, seat, event_id, message_unsent)
    VALUES (digest_, channel.workspace, channel.seat, event_id_, has_message)
    ON CONFLICT (digest, workspace) DO UPDATE -- a shared key that is this event's own, and was another's
    SET seat = excluded.seat, event_id = event_id_, message_unsent = has_message, received_at = now()
    RETURNING * INTO receipt;
    IF stored <> '{}' THEN
        WITH added AS (
            INSERT INTO pombo.provider_receipts (digest, workspace, seat, event_id, message_unsent)
            SELECT unnest(stored), channel.workspace, channel.seat, event_id_, false ON CONFLICT DO NOTHING
            RETURNING digest, workspace
        )
        INSERT INTO pombo.exact_provider_keys (digest, workspace) SELECT digest, workspace FROM added;
    END IF;
    IF exact_key_ THEN
        INSERT INTO pombo.exact_provider_keys (digest, workspace) VALUES (digest_, channel.workspace) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- A provider's event gets its id only here, so a tombstone of its seat goes by the request's. If one covers it, the
-- store will erase the event, and its message is not sent.
CREATE OR REPLACE FUNCTION pombo.heed_erasures(receipt pombo.provider_receipts, request_id text, stored bytea[])
RETURNS pombo.provider_receipts LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    erasure text := pombo.erasure_of(receipt.workspace, 'seat', receipt.seat, request_id);
BEGIN
    IF erasure IS NOT NULL THEN
        PERFORM pombo.add_tombstones(receipt.workspace, erasure, 'id', ARRAY[receipt.event_id], receipt.event_id || '~')
        WHERE receipt.event_id IS NOT NULL;
        UPDATE pombo.provider_receipts SET seat = NULL, message_unsent = false
        WHERE digest = ANY (stored || receipt.digest) AND workspace = receipt.workspace;
        receipt.seat := NULL;
        receipt.message_unsent := false;
    END IF;
    RETURN receipt;
END $$;

-- What processes of schema version 1 call.
CREATE OR REPLACE FUNCTION pombo.apply_provider_event(
    provider_ text, identity_ text, digest_ bytea, type_ text, data_ json, state_ text, at_ms bigint,
    has_message boolean, OUT outcome text, OUT receipt pombo.provider_receipts
) LANGUAGE sql AS $$
    SELECT * FROM pombo.apply_provider_event_v2(
        provider_, identity_, digest_, type_, data_, state_, at_ms, has_message, '{}', '{}', NULL, NULL, false)
$$;

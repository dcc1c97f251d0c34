-- The receipt, the channel's state and the event commit together. `state_` is set for a pairing status only.
CREATE OR REPLACE FUNCTION pombo.apply_provider_event(
    provider_ text, identity_ text, digest_ bytea, type_ text, data_ json, state_ text, at_ms bigint,
    has_message boolean, OUT outcome text, OUT receipt pombo.provider_receipts
) LANGUAGE plpgsql SET enable_seqscan = off AS $$ -- a plan made while the tables were small is kept
DECLARE
    channel pombo.channels;
    event_id_ text;
BEGIN
    -- Held to commit, so that two processors take turns, and nothing lands after a delete has answered.
    SELECT * INTO channel FROM pombo.channels WHERE provider = provider_ AND identity = identity_ FOR UPDATE;

    -- A message that is owed is owed also if its channel has gone since.
    SELECT * INTO receipt FROM pombo.provider_receipts
    WHERE digest = digest_ AND (workspace = channel.workspace OR message_unsent)
    ORDER BY message_unsent DESC LIMIT 1;
    outcome := CASE WHEN FOUND THEN 'duplicate' WHEN channel.workspace IS NULL THEN 'dropped' END;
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
    RETURNING * INTO receipt;
END $$;

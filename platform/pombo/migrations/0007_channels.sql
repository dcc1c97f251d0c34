CREATE TABLE pombo.channels (
    provider text COLLATE "C" NOT NULL,
    identity text COLLATE "C" NOT NULL,
    workspace text COLLATE "C" NOT NULL REFERENCES pombo.workspaces,
    seat text,
    state text,
    status_at_ms bigint, -- of the last status applied, by the provider's clock
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (provider, identity)
);
CREATE INDEX channels_by_workspace ON pombo.channels (workspace, provider, identity);

-- One row for each provider event that has been applied, by which a resend is known.
CREATE TABLE pombo.provider_receipts (
    digest bytea NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    seat text,
    event_id text COLLATE "C", -- null if a status changed nothing
    message_unsent boolean NOT NULL, -- true until the messages topic has the content
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (digest, workspace)
);
CREATE INDEX provider_receipts_by_age ON pombo.provider_receipts (received_at);

-- The receipt, the channel's state and the event commit together. `state_` is set for a pairing status only.
CREATE FUNCTION pombo.apply_provider_event(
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

-- The workspace's part of its envelopes.
CREATE OR REPLACE FUNCTION pombo.tenant_text(workspace_ text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT '","tenant":{"organization":' || to_json(organization)::text || ',"account":"' || id || '","application":'
            FROM pombo.workspaces WHERE id = workspace_);
END $$;

-- The same bytes as `envelope` in events.py. Only erased rows, and those of schema version 1, have their start in `head`.
-- It has no subquery, so that Postgres inlines it. A type has no character that JSON escapes.
CREATE OR REPLACE FUNCTION pombo.envelope_with(e pombo.stored_events, tenant_text text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN e.head <> '' THEN e.head || e.payload::text || '}' ELSE concat(
        '{"event_id":"evt_', e.id, '","type":"', e.type, '","source":', to_json(e.source),
        to_char(e.occurred_at AT TIME ZONE INTERVAL '0', ',"\"time\":\""YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
        tenant_text, to_json(e.source),
        coalesce('},"idempotency_key":' || to_json(e.idempotency_key)::text, '},"idempotency_key":null')
        || coalesce(',"seat":' || to_json(e.seat_id)::text, '')
        || coalesce(',"ordering_key":' || to_json(e.ordering_key)::text, '')
        || coalesce(',"deliver_at":' || to_json(e.deliver_at)::text, '')
        || coalesce(',"customer":' || to_json(e.customer)::text, '') || ',"data":',
        e.payload, '}') END
$$;

CREATE OR REPLACE FUNCTION pombo.envelope(e pombo.stored_events) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pombo.envelope_with(e, pombo.tenant_text(e.account_id))
$$;

-- An erased row says so in its `head`, so that every release shows it alike, and other rows pay nothing.
CREATE OR REPLACE FUNCTION pombo.erased_head(id text, type text, source text, occurred_at timestamptz, tenant_text text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat(
        '{"event_id":"evt_', id, '","type":"', type, '","source":', to_json(source),
        to_char(occurred_at AT TIME ZONE INTERVAL '0', ',"\"time\":\""YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
        tenant_text, to_json(source), '},"idempotency_key":null,"erased":true,"data":')
$$;

CREATE OR REPLACE FUNCTION pombo.is_erased(head text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT head LIKE '%,"erased":true,"data":'
$$;

-- The key of a tombstone. `field` is id, seat or customer.
CREATE OR REPLACE FUNCTION pombo.tombstone_digest(workspace text, field text, value text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(workspace || ' ' || field || ' ' || value, 'UTF8'))
$$;

-- What stands for an erased event's key in `idempotency_keys`. It sorts before a space, as no user's key does.
CREATE OR REPLACE FUNCTION pombo.erased_key(workspace text, key text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT chr(1) || encode(sha256(convert_to(workspace || ' ' || key, 'UTF8')), 'base64')
$$;

-- Only a function that has set `pombo.erasing` gets through: to erase a row, or to remove a workspace's old ones.
CREATE OR REPLACE FUNCTION pombo.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = current_setting('pombo.erasing', true) THEN
        IF TG_LEVEL = 'STATEMENT' THEN
            RETURN NULL;
        ELSIF TG_OP = 'DELETE' THEN
            RETURN OLD;
        ELSIF pombo.is_erased(NEW.head) AND NEW.payload::text = 'null'
            AND (NEW.id, NEW.seq, NEW.account_id, NEW.account_number, NEW.type, NEW.source, NEW.occurred_at)
              = (OLD.id, OLD.seq, OLD.account_id, OLD.account_number, OLD.type, OLD.source, OLD.occurred_at) THEN
            RETURN NEW;
        END IF;
    END IF;
    RAISE EXCEPTION 'pombo.events is append-only: % is refused', TG_OP;
END $$;

CREATE TABLE IF NOT EXISTS pombo.customer_tokens (
    hash bytea PRIMARY KEY,
    key_id text COLLATE "C" NOT NULL REFERENCES pombo.keys, -- the key that made it, and with which it stops
    workspace text COLLATE "C" NOT NULL,
    customer text COLLATE "C" NOT NULL,
    read_only boolean NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS customer_tokens_by_customer ON pombo.customer_tokens (workspace, customer);
CREATE INDEX IF NOT EXISTS customer_tokens_by_expiry ON pombo.customer_tokens (expires_at);

-- Apart from `tickets`, whose rows older processes take to be for all of a workspace's events.
CREATE TABLE IF NOT EXISTS pombo.customer_tickets (
    hash bytea PRIMARY KEY,
    key_id text COLLATE "C" NOT NULL REFERENCES pombo.keys,
    customer text COLLATE "C" NOT NULL,
    seat text,
    types text[] NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS customer_tickets_by_expiry ON pombo.customer_tickets (expires_at);

-- Seals the cursors that customers are handed.
CREATE TABLE IF NOT EXISTS pombo.cursor_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);
INSERT INTO pombo.cursor_key DEFAULT VALUES ON CONFLICT DO NOTHING;

-- What creating a subscription with an `Idempotency-Key` has answered.
CREATE TABLE IF NOT EXISTS pombo.subscription_answers (
    hash bytea PRIMARY KEY, -- of the credential and the key
    answer bytea NOT NULL,
    encrypted boolean NOT NULL, -- under the master key, unless there was none
    created_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS subscription_answers_by_age ON pombo.subscription_answers (created_at);

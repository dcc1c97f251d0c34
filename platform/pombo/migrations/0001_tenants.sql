CREATE TABLE pombo.workspaces (
    id text COLLATE "C" PRIMARY KEY CHECK (id ~ '^[a-z0-9][a-z0-9_-]{0,62}$'),
    number integer GENERATED ALWAYS AS IDENTITY UNIQUE,
    organization text NOT NULL,
    disabled boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE pombo.keys (
    id text COLLATE "C" PRIMARY KEY,
    hash bytea NOT NULL UNIQUE,
    kind text NOT NULL CHECK (kind IN ('secret', 'publishable', 'operator')),
    workspace text COLLATE "C" REFERENCES pombo.workspaces,
    application text,
    permissions text[] NOT NULL,
    origins text[] NOT NULL,
    rate integer CHECK (rate >= 0),
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    CHECK ((kind = 'operator') = (workspace IS NULL))
);

CREATE TABLE pombo.tickets (
    hash bytea PRIMARY KEY,
    key_id text COLLATE "C" NOT NULL REFERENCES pombo.keys,
    seat text,
    types text[] NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX tickets_by_expiry ON pombo.tickets (expires_at);

CREATE TABLE pombo.activity (
    id text COLLATE "C" NOT NULL, -- the request's ULID
    workspace text COLLATE "C" NOT NULL,
    key_id text NOT NULL,
    method text NOT NULL,
    route text NOT NULL,
    status smallint NOT NULL,
    duration_ms real NOT NULL,
    PRIMARY KEY (workspace, id)
) PARTITION BY RANGE (id);

-- The catalogue of types. Schemas and examples are text, as json would refuse some of what an event's data may hold.

-- Every process polls `catalog_changed_at`, which is null until the workspace has rules for its events.
ALTER TABLE pombo.workspace_settings
    ADD COLUMN IF NOT EXISTS unknown_types text NOT NULL DEFAULT 'accept' CHECK (unknown_types IN ('accept', 'reject')),
    ADD COLUMN IF NOT EXISTS catalog_changed_at timestamptz;

CREATE TABLE IF NOT EXISTS pombo.declared_types (
    workspace text COLLATE "C" REFERENCES pombo.workspace_settings ON DELETE CASCADE,
    type text COLLATE "C",
    version integer NOT NULL,
    schema text,
    digest bytea, -- of the schema, whatever the order of its keys
    quick_bytes integer NOT NULL, -- data up to this size is sure to be judged in a moment
    description text,
    examples text NOT NULL,
    deprecated boolean NOT NULL,
    validation text NOT NULL CHECK (validation IN ('off', 'warn', 'enforce')),
    size_bytes integer NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace, type)
);

CREATE TABLE IF NOT EXISTS pombo.type_versions (
    workspace text COLLATE "C",
    type text COLLATE "C",
    version integer,
    schema text,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace, type, version),
    FOREIGN KEY (workspace, type) REFERENCES pombo.declared_types ON DELETE CASCADE
);

-- Stored events that broke a version of their type, and the last of them. Version 0 stands for no declaration.
CREATE TABLE IF NOT EXISTS pombo.type_violations (
    workspace text COLLATE "C" REFERENCES pombo.workspace_settings ON DELETE CASCADE,
    type text COLLATE "C",
    version integer NOT NULL,
    count bigint NOT NULL,
    event_id text NOT NULL,
    message text NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace, type)
);

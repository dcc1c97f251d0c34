ALTER TABLE pombo.queues
    ADD COLUMN IF NOT EXISTS customer text COLLATE "C", -- never changes
    -- A customer's subscription whose settings need no worker of its own while all is well.
    ADD COLUMN IF NOT EXISTS pooled boolean NOT NULL DEFAULT false,
    -- The receiver's health.
    ADD COLUMN IF NOT EXISTS failures smallint NOT NULL DEFAULT 0, -- in a row, counted up to 3, which is failing
    ADD COLUMN IF NOT EXISTS health_since timestamptz,
    ADD COLUMN IF NOT EXISTS last_error text,
    ADD COLUMN IF NOT EXISTS last_success_at timestamptz,
    -- The breaker, which a queue has if it has `pause_after`.
    ADD COLUMN IF NOT EXISTS pause_after interval,
    ADD COLUMN IF NOT EXISTS pause_at timestamptz,
    ADD COLUMN IF NOT EXISTS paused_reason text, -- null for a user's pause
    ADD COLUMN IF NOT EXISTS failed_probes integer NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS probe_at timestamptz,
    ADD COLUMN IF NOT EXISTS probe_until timestamptz, -- the end of the lease of a probe that is under way
    ADD COLUMN IF NOT EXISTS probed_position bigint, -- this and the next: the delivery after which probes go on
    ADD COLUMN IF NOT EXISTS probed_id text COLLATE "C",
    -- Dead letters that no notice has told of yet.
    ADD COLUMN IF NOT EXISTS unnoticed_dead bigint NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS dead_noticed_at timestamptz;

-- No index names a column that a successful delivery changes, so those updates touch none.
CREATE INDEX IF NOT EXISTS queues_by_customer ON pombo.queues (workspace, customer, subscription);
DROP INDEX IF EXISTS pombo.queues_by_workspace;
CREATE INDEX IF NOT EXISTS queues_without_customer ON pombo.queues (workspace) WHERE customer IS NULL;
CREATE INDEX IF NOT EXISTS queues_in_trouble ON pombo.queues (workspace, customer)
    WHERE failures >= 3 OR paused_reason IS NOT NULL;
CREATE INDEX IF NOT EXISTS queues_with_dead_letters ON pombo.queues (workspace, customer) WHERE dead_letters > 0;

-- As `heads`, for a customer that has had an event or a subscription. A row changes only under its workspace's lock.
CREATE TABLE IF NOT EXISTS pombo.customer_heads (
    workspace text COLLATE "C",
    customer text COLLATE "C",
    routing_version bigint NOT NULL DEFAULT 0,
    published bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, customer)
) WITH (fillfactor = 50);

-- The sums of a workspace's rows are the figures of its customers' queues. Each backend adds to a row of its own, so
-- none waits for another; upkeep folds the rows of those that have ended into that of the backend 0.
CREATE TABLE IF NOT EXISTS pombo.customer_totals (
    workspace text COLLATE "C",
    backend integer,
    depth bigint NOT NULL,
    scheduled bigint NOT NULL,
    completed bigint NOT NULL,
    attempts bigint NOT NULL,
    retries bigint NOT NULL,
    dlq_inflow bigint NOT NULL,
    dead_letters bigint NOT NULL,
    paused bigint NOT NULL,
    paused_by_breaker bigint NOT NULL,
    failing bigint NOT NULL,
    PRIMARY KEY (workspace, backend)
) WITH (fillfactor = 30);

-- Of a workspace's customers' queues, the one in which the sweep has seen the oldest pending delivery.
CREATE TABLE IF NOT EXISTS pombo.oldest_customer_queues (
    workspace text COLLATE "C" PRIMARY KEY,
    subscription text COLLATE "C" NOT NULL
);

-- A workspace without a row has the defaults.
CREATE TABLE IF NOT EXISTS pombo.workspace_settings (
    workspace text COLLATE "C" PRIMARY KEY REFERENCES pombo.workspaces ON DELETE CASCADE,
    notices boolean NOT NULL DEFAULT false,
    portal json NOT NULL DEFAULT '{}'
);

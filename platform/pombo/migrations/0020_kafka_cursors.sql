-- How far each partition of a Kafka source's topic has been read. A topic that is created again has a new id, and so
-- starts afresh; one that outlives its source keeps its rows.
CREATE TABLE IF NOT EXISTS pombo.kafka_cursors (
    workspace text NOT NULL,
    source text NOT NULL,
    topic_id bytea NOT NULL,
    partition integer NOT NULL,
    -- The events of the records before it are on `intake`.
    next_offset bigint NOT NULL DEFAULT 0,
    -- Those from there to here may be. Whoever sends them again goes by the same time, and leaves out the same records.
    claimed_offset bigint NOT NULL DEFAULT 0,
    claimed_ms bigint NOT NULL DEFAULT 0,
    refused_offsets bigint[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (workspace, topic_id, partition),
    CHECK (next_offset <= claimed_offset)
) WITH (fillfactor = 50);

-- The processors that share the Kafka sources.
CREATE TABLE IF NOT EXISTS pombo.kafka_readers (
    id text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

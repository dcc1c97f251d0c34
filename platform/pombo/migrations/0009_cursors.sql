-- New tables rather than new columns, which would have to wait for every reader of theirs, such as a backup.

-- How far the store has come through a workspace's partition of `intake`, as of a moment ago.
CREATE TABLE IF NOT EXISTS pombo.intake_offsets (
    workspace text COLLATE "C" PRIMARY KEY,
    partition integer NOT NULL,
    last_offset bigint NOT NULL
) WITH (fillfactor = 30);

-- A rewind first scans its range of ids for the range of sequence numbers that holds them, and then queues by sequence.
CREATE TABLE IF NOT EXISTS pombo.rewind_cursors (
    rewind bigint PRIMARY KEY REFERENCES pombo.rewinds ON DELETE CASCADE,
    scanned_id text COLLATE "C", -- null once the scan has ended
    after_seq bigint NOT NULL,
    last_seq bigint NOT NULL
);

-- Subscriptions that have deliveries which no filter has judged, because theirs did not compile. They lease nothing.
CREATE TABLE IF NOT EXISTS pombo.filter_holds (
    subscription text COLLATE "C" PRIMARY KEY REFERENCES pombo.subscriptions ON DELETE CASCADE,
    from_id text COLLATE "C" NOT NULL, -- of the first such delivery; moves on as a repaired filter judges them
    error text NOT NULL
);

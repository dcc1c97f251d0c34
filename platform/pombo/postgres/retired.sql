-- The steps of schema version 1 that no function calls any more.
DROP FUNCTION IF EXISTS
    pombo.admit, pombo.advance_lines, pombo.bury, pombo.complete, pombo.enqueue, pombo.fail, pombo.front,
    pombo.log_leases, pombo.release(pombo.queues), pombo.runs_of, pombo.size_of, pombo.withdraw;

-- Those of version 2.
DROP FUNCTION IF EXISTS
    pombo.log_ended_leases, pombo.envelope_with(pombo.event_rows, text), pombo.events_after_within, pombo.events_in,
    pombo.events_in_any_day, pombo.newest_within, pombo.recent_events;

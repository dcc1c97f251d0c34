-- The steps of schema version 1 that no function calls any more.
DROP FUNCTION IF EXISTS
    pombo.admit, pombo.advance_lines, pombo.bury, pombo.complete, pombo.enqueue, pombo.fail, pombo.front,
    pombo.log_leases, pombo.release(pombo.queues), pombo.runs_of, pombo.size_of, pombo.withdraw;
DROP FUNCTION IF EXISTS pombo.log_ended_leases;

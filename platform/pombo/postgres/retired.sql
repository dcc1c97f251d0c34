-- Functions of the migrations that have a new name, or new names for their parameters, which replacing cannot give.
DO $$
BEGIN
    IF to_regproc('pombo.withdraw') IS NOT NULL THEN
        DROP FUNCTION pombo.admit, pombo.advance_lines, pombo.bury, pombo.complete, pombo.enqueue, pombo.fail,
            pombo.front, pombo.log_leases, pombo.release, pombo.runs_of, pombo.size_of, pombo.withdraw;
    END IF;
END $$;

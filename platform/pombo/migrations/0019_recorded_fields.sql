-- Further fields of recorded events.
SELECT;

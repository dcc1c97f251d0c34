"""A real server for each kind of destination. `server.Server` is what the suite of every kind asks of one."""

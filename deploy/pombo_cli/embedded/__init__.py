"""Kafka and Postgres as child processes on loopback, for `pombo up` and for the tests."""

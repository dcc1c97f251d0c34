"""The `pombo` command, and the embedded Kafka and Postgres."""

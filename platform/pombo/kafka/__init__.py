"""Using Kafka, and the topics and records that Pombo keeps there."""

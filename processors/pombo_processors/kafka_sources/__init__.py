"""The kafka stage: the records of Kafka sources become events."""

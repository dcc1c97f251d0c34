"""An event's way from Kafka to its table and its queues, and reading it back."""

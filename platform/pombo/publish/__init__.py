"""An event's way from its publisher to Kafka."""

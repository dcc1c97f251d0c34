"""Runs a stage over its Kafka topics, as a Faust agent."""

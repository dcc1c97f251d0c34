"""Messages to a queue of Amazon SQS. `client` is imported only when the first is sent."""

"""Messages to an exchange of RabbitMQ. Only `sender` and `spec` are imported before the first is sent."""

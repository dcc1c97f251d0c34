"""What the API and the gateway do alike on the wire."""

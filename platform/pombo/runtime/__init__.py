"""What every role's process needs: tasks, signals, logs and an HTTP server."""

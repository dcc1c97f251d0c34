"""What pulls, WebSockets and SSE streams wait on."""

"""The HTTP edge: the API, the provider gateway and the console."""

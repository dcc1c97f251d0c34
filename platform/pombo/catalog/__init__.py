"""The catalogue: what each type of event looks like."""

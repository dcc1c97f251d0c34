"""The `kafka` destination: a topic of the workspace on Pombo's cluster, or any topic on another."""

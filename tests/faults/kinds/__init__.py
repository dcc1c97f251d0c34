"""The faults. Each leaves the cluster whole, and none helps Pombo to recover."""

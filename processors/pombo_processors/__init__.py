"""The Faust stages: store, deliver, providers and upkeep."""

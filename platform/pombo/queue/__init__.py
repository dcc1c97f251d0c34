"""The ledger: each subscription's pending deliveries, their leases, and its dead letters."""

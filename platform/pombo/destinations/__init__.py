"""Where deliveries are pushed. Each kind is a folder behind `interface.Destination`."""

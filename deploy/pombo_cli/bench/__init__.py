"""`pombo bench`: a load generator and a tally that know no server, and Pombo as a target for them."""

"""`make bench`: Pombo beside its peers, driven by the generator and tally of `pombo bench`."""

"""The deliver stage: one worker for each pushed subscription that has work."""

"""Batches of randomized robots. Takes and returns arrays; knows nothing of the application."""

"""Property-based tests are seeded, so that a run passes or fails alike everywhere."""

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

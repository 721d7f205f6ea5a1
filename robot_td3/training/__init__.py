"""Learning: the only part of the project that uses torch."""

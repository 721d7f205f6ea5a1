"""Limits, monitors, fallbacks and the supervisor. No I/O, clock, threads or randomness."""

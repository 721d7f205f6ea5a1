"""Safety-wrapped evaluation: in simulation, on a port and under injected faults."""

"""Serial ports, the wire protocol and the emulated device."""

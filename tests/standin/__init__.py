"""A fake AirSim RPC server for tests. It shares no code with `AirSimClient`."""

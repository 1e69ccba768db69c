"""The simulator backend for AirSim, Colosseum and Cosys-AirSim, over msgpack-rpc."""

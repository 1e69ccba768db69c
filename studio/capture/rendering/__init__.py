"""Simulator-independent rendering and labelling of scenarios in worker processes."""

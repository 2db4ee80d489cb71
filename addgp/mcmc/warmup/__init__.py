"""Warm-up: find the structure, tune the proposals and size the sweeps. Nothing here needs to be reversible."""

"""Baselines, one aggregator to a file."""

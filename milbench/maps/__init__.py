"""Patch scores and clusters as pictures and exports."""

"""PTCMIL: multiple-instance learning by prompt token clustering."""

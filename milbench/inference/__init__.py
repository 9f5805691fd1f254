"""A finished run's models, put to work on slides."""

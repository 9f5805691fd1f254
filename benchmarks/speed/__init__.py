"""The speed benchmarks. Run `python -m benchmarks.speed --help` in the repository's root."""

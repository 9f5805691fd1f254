"""From a benchmark file to trials, their records, Ray Tune and MLflow."""

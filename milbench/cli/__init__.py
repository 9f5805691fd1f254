"""The `milbench` command."""

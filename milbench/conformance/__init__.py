"""What every aggregator must do for its row in a table to be trusted."""

from milbench.conformance.suite import Finding, verify

__all__ = ["Finding", "verify"]

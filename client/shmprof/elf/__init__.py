"""The one place that reads or rewrites a binary."""

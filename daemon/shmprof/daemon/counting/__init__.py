"""The regions that the daemon holds, and all work on their counts."""

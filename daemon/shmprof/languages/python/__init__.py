"""Python's lines, functions and arcs, and coverage.py's view of them."""

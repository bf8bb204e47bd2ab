"""
A made-up language, which shows all that a new one needs: this package, and a line in the table.

A program has a function on each line that looks like `name: callee callee`, and starts at `main`.
Each function has one counter. A manifest's body has the file and its functions' names and lines.
"""

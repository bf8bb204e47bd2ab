"""The public export functions, and the formats that hold every language's lines."""

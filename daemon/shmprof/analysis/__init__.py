"""Answers that are worked out from counts: data in, data out."""

"""Counters from clang and rustc."""

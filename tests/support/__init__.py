"""What the tests, soaks and benchmarks share."""

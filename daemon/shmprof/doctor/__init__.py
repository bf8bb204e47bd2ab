"""Finding out why a profile is empty."""

"""Finding the daemon's socket, and passing and owning descriptors."""

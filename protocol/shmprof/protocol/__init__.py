"""Messages, manifests and the region layout. Nothing here does I/O or needs numpy."""

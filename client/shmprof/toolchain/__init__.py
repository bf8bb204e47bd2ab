"""The compiler wrappers. They run once for every compile, so they import as little as they can."""

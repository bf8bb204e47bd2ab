"""Tools around the daemon: launching a command, and attaching one that is running."""

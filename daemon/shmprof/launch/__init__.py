"""Starting a command so that it attaches, and asking a running one to."""

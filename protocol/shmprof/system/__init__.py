"""What every part needs of the system: writing files atomically, and reporting progress."""

"""Views for people. Each yields lines, in which text from outside has been made printable."""

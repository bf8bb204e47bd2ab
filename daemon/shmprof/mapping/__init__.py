"""What counts mean in a program's source, in terms that fit every language."""

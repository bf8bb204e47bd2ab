"""Snapshots: reading regions, merging, and files. Nothing here uses a socket."""

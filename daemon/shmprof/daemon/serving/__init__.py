"""Talking to clients: sockets, sessions and their requests. All of it runs on the event loop."""

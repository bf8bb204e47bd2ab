"""What a deploy does, and what a browser does."""

import os
import socket


def move_link(link, target):
    os.symlink(target, f"{link}.new")
    os.replace(f"{link}.new", link)


def get(path):
    """Ask the server at the socket `http`, whose answer is a number."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("http")
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b" 200 " in head
    return int(body)

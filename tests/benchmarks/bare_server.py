"""The least that a uvloop server can do for an attach: answer a message with a descriptor."""

import asyncio
import socket
import sys

import uvloop


async def serve(path):
    loop, listener = (
        asyncio.get_running_loop(),
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET),
    )
    listener.bind(path)
    listener.listen()

    def answer(client):
        if client.recv(1):
            socket.send_fds(client, [b"x"], [sys.stdin.fileno()])
        else:
            loop.remove_reader(client.fileno())
            client.close()

    def accept():
        client, _ = listener.accept()
        loop.add_reader(client.fileno(), answer, client)

    loop.add_reader(listener.fileno(), accept)
    print(0, flush=True)
    await asyncio.Event().wait()


uvloop.run(serve(sys.argv[1]))

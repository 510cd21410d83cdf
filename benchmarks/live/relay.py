"""Puts a server at a distance: relays a loopback port to it, and delays the bytes in both directions.

Arguments: the port to listen on, the server's port, and the seconds that a round trip is to gain.
"""

import asyncio
import socket
import sys
from collections import deque
from functools import partial

import uvloop


class End(asyncio.Protocol):
    """One side of a relayed connection. What it receives goes to the other side."""

    def __init__(self, delay, other=None):
        self.delay, self.other = delay, other
        self._due = deque()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._later(data)

    def connection_lost(self, _):
        self._later(None)

    def _later(self, data):
        self._due.append(data)  # timers that are due together fire in no fixed order
        asyncio.get_running_loop().call_later(self.delay, self._pass_on)

    def _pass_on(self):
        if (data := self._due.popleft()) is None:
            self.other.transport.close()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)


async def main(port, server_port, seconds):
    loop = asyncio.get_running_loop()
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    listener.setblocking(False)
    while True:
        accepted, _ = await loop.sock_accept(listener)
        near = End(seconds / 2)
        _, near.other = await loop.create_connection(partial(End, seconds / 2, near), "127.0.0.1", server_port)
        await loop.connect_accepted_socket(lambda end=near: end, accepted)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))

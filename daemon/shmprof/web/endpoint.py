"""Where `serve` listens, and what protects it there."""

import contextlib
import errno
import ipaddress
import os
import re
import socket
import ssl
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import decode_edited
from shmprof.transport.address import check_length

_SHORTEST_TOKEN = 16
_LONGEST_TOKEN = 4096
_NEW_TOKEN = "Make one with `openssl rand -hex 32`."


@dataclass(frozen=True)
class Endpoint:
    """`address` is a Unix socket's path, or a host and a port."""

    address: str | tuple[str, int]
    token: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    @contextlib.contextmanager
    def listening(self) -> Iterator[socket.socket]:
        with contextlib.ExitStack() as stack:
            try:
                if isinstance(self.address, str):
                    listener = stack.enter_context(_unix_listener(self.address))
                else:
                    listener = stack.enter_context(self._tcp_listener(*self.address))
            except (OSError, UnicodeError) as error:
                where = self.address if isinstance(self.address, str) else _spell(*self.address)
                raise ShmprofError(
                    f"cannot listen on {where}: {getattr(error, 'strerror', None) or error}",
                    "Choose another --listen.",
                ) from error
            yield listener

    def _tcp_listener(self, host: str, port: int) -> socket.socket:
        family, _, _, _, found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(found[0]).is_loopback and not (self.token and self.tls):
            raise ShmprofError(
                f"other machines could reach {_spell(host, port)}",
                "Give --token-file and --tls-cert, or listen on loopback.",
            )
        return socket.create_server(found, family=family, dualstack_ipv6=host == "::")

    def url_of(self, listener: socket.socket) -> str:
        if isinstance(self.address, str):
            return self.address
        return f"{'https' if self.tls else 'http'}://{_spell(*listener.getsockname()[:2])}"


def _spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse_address(text: str) -> str | tuple[str, int]:
    if text.startswith("unix:") or ("/" in text and "://" not in text):
        check_length(path := text.removeprefix("unix:"))
        return path
    found = re.fullmatch(r"(?:(?:\[(.+)\]|([^:/]*)):)?([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise ValueError("give PORT, HOST:PORT, [IPV6]:PORT, or a socket's path with a / in it")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


@contextlib.contextmanager
def _unix_listener(path: str) -> Iterator[socket.socket]:
    """Only our user can connect. A socket that nobody listens on is replaced."""
    with socket.socket(socket.AF_UNIX) as probe, socket.socket(socket.AF_UNIX) as listener:
        is_socket = os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode)
        if is_socket and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
        probe.close()
        listener.bind(path)
        try:
            os.chmod(path, 0o600)
            listener.listen()
            yield listener
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)


def read_token(path: str) -> str:
    try:
        with open(path, "rb") as file:
            token = decode_edited(file.read(4 * _LONGEST_TOKEN)).strip()
    except OSError as error:
        raise ShmprofError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    except UnicodeError:
        token = ""
    if not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},{_LONGEST_TOKEN}}}", token):
        raise ShmprofError(
            f"{path} must hold one word of {_SHORTEST_TOKEN} to {_LONGEST_TOKEN} ASCII characters",
            _NEW_TOKEN,
        )
    return token


def load_tls(certificate: str, key: str | None) -> ssl.SSLContext:
    def refuse_to_ask() -> str:
        raise ShmprofError(f"the key in {key or certificate} is encrypted", "Give a plain one.")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, refuse_to_ask)
    except OSError as error:
        files = " and ".join(filter(None, [certificate, key]))
        raise ShmprofError(
            f"cannot use {files} for TLS: {error.strerror}",
            "Give a PEM certificate as --tls-cert, and its private key as --tls-key.",
        ) from error
    return context

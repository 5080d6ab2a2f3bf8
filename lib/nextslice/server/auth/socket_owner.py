"""Tell whether a loopback connection was opened by the user who started the server.

An SSH tunnel counts as its user's, because OpenSSH opens the forwarded connection under that user's id.
"""

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

import psutil

# From Linux's netlink.h, sock_diag.h and inet_diag.h.
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, TCP_LISTEN = 4, 20, 1, 10
ALL_STATES = NO_COOKIE = 0xFFFFFFFF
HEADER = struct.Struct("=IHHII")
REPLY = struct.Struct("=xB2x48x12xII")
"""The state, uid and inode in an inet_diag_msg."""

_recent_clients: set[int] = set()
"""Processes that have connected before. They are searched first."""


class Endpoint(NamedTuple):
    """One end of a TCP connection."""

    address: IPv4Address | IPv6Address
    port: int


def is_own_connection(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether the socket at `client` that is connected to `server` is this user's. False if that cannot be known."""
    try:
        ends = _endpoint(*client), _endpoint(*server)
    except ValueError:
        return False
    if sys.platform == "linux":
        # Sandboxes and hardened services may forbid netlink.
        with suppress(OSError):
            if (owner := _ask_kernel(*ends)) is not None:
                return str(owner) in (str(os.geteuid()), os.environ.get("SUDO_UID"))
    return _is_held_by_own_process(*ends)


def plain_address(text: str) -> IPv4Address | IPv6Address:
    """Parse an IP address. One such as ::ffff:127.0.0.1, from a dual-stack socket, becomes IPv4."""
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _endpoint(host: str, port: int) -> Endpoint:
    return Endpoint(plain_address(host), port)


def _ask_kernel(client: Endpoint, server: Endpoint) -> int | None:
    """Return the uid of the client's socket. This is one hash lookup, where /proc/net/tcp lists every socket."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET if client.address.version == 4 else socket.AF_INET6
    query = struct.pack("=BB2xI", family, socket.IPPROTO_TCP, ALL_STATES)
    query += struct.pack("!HH16s16s", client.port, server.port, client.address.packed, server.address.packed)
    query += struct.pack("=III", 0, NO_COOKIE, NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(HEADER.pack(HEADER.size + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + query)
        reply = kernel.recv(8192)
    if HEADER.unpack_from(reply)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = REPLY.unpack_from(reply, HEADER.size)
    # A closed socket has no inode and reads as root's. Where none is connected, a listener on that port answers.
    return uid if inode and state != TCP_LISTEN else None


def _is_held_by_own_process(client: Endpoint, server: Endpoint) -> bool:
    """Search this user's processes for the socket, which needs no privileges on any system."""
    user = psutil.Process().username()
    for pid in sorted(psutil.pids(), key=lambda pid: pid not in _recent_clients):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sockets = process.net_connections("tcp") if process.username() == user else []
            if any(s.raddr and (_endpoint(*s.laddr), _endpoint(*s.raddr)) == (client, server) for s in sockets):
                _recent_clients.add(pid)
                return True
    return False

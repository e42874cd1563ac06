"""Reading SSH destinations, and writing `ssh` commands for them."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InvalidArgumentError

# An ssh config may hand the user and the host to a shell, so they hold nothing that one obeys.
_DESTINATION = (
    r"(?i)(?:ssh://)?(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:(?P<name>\w[\w.+-]*)|\[(?P<ipv6>[0-9a-f:][\w:.%]*)\])(?::(?P<port>[0-9]{1,5}))?"
    r"|(?:(?P<user6>\w[\w.@+-]*)@)?(?P<bare>[0-9a-f]*:[0-9a-f]*:[\w:.%]*)"
)
_MAX_PORT = 65535

# These undo what a config written for logging in by hand may ask for.
_SETTINGS = (
    "BatchMode=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=INFO",
    "RemoteCommand=none",
)


class Host(NamedTuple):
    """An SSH destination. What it leaves out comes from the ssh config."""

    text: str
    user: str | None
    name: str
    port: int | None

    def command(self, ssh: Sequence[str], *options: str, script: str | None = None) -> list[str]:
        """Returns the command that runs a script there.

        Any login shell must be able to pass the script to `sh`: it is one line, without `'` or `!`.
        """
        return [
            *ssh,
            "-T",
            *(f"-o{setting}" for setting in _SETTINGS),
            *options,
            *(["-l", self.user] if self.user else []),
            *(["-p", str(self.port)] if self.port else []),
            "--",
            self.name,
            *([f"exec sh -c '{script}'"] if script else []),
        ]


def parse_host(text: object) -> Host:
    """Reads `[user@]host[:port]`."""
    match = re.fullmatch(_DESTINATION, text.strip()) if isinstance(text, str) else None
    if match is None or not 0 < int(match["port"] or 22) <= _MAX_PORT:
        raise InvalidArgumentError(
            f"{text!r} is not an SSH host: write host, user@host:port or user@[IPv6]:port"
        )
    name = match["name"] or match["ipv6"] or match["bare"]
    port = int(match["port"]) if match["port"] else None
    return Host(match[0], match["user"] or match["user6"], name, port)


def parse_hosts(name: str, hosts: str | Sequence[str]) -> list[Host]:
    """Reads a list of hosts, or text with commas or lines between them, and `#` comments."""
    if isinstance(hosts, str):
        listing = re.sub(r"#[^\r\n]*", "", hosts.lstrip("\ufeff"))
        hosts = [item for item in re.split(r"[,\r\n]", listing) if item.strip()]
    if not isinstance(hosts, list | tuple) or not hosts:
        raise InvalidArgumentError(f"{name} must be a list of one or more hosts, not {hosts!r}")
    return [parse_host(host) for host in hosts]


def is_loopback(host: str) -> bool:
    """Tells whether a host name or IP address means the machine that uses it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

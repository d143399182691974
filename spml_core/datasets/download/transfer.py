"""One large file over HTTP, from a server that may stall, hang up or ignore Range."""

import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import requests

from spml_core.errors import UserError

TIMEOUT = (10.0, 30.0)  # seconds to connect, and to wait for the next bytes
PAUSES = (0.0, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)  # before each retry in a row that gains nothing
RETRIES_WHEN_OFFLINE = 2  # if not a byte has come
_CHUNK = 16 * 1024  # the most that a broken connection loses


class TransferError(Exception):
    """Holds the cause, as a phrase."""


def check_mirror(mirror: str) -> str:
    """The base address, with its final slash."""
    if not re.fullmatch(r"(?i)https?://([^/]+@)?([\w.-]+|\[.+\])(:\d+)?(/.*)?", mirror.strip()):
        raise UserError(f"The mirror {mirror!r} is not a web address, like https://example.org/a.")
    return mirror.strip().rstrip("/") + "/"


def explain(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not valid"
    return "the connection failed or timed out"


def download(address: str, target: Path, size: int, report: Callable[[int], None]) -> None:
    """Extend `target` to `size` bytes. `report` gets the bytes held."""
    pauses = iter(PAUSES[:RETRIES_WHEN_OFFLINE])
    with target.open("ab") as file:
        while (before := file.tell()) < size:
            report(before)
            try:
                for chunk in _read(address, before, size):
                    file.write(chunk)
                    report(file.tell())
                cause = "the server stopped early"
            except requests.RequestException as error:
                cause, answer = explain(error), error.response
                if answer is not None and answer.status_code not in (408, 429, *range(500, 600)):
                    raise TransferError(cause) from error
            if file.tell() > before:
                pauses = iter(PAUSES)
            elif (pause := next(pauses, None)) is None:
                raise TransferError(cause)
            else:
                time.sleep(pause)


def _read(address: str, start: int, size: int) -> Iterator[bytes]:
    """The bytes from `start` on. Earlier ones, if the server sends them, become empty chunks."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        position, total = 0, response.headers.get("Content-Length", "")
        if part := re.fullmatch(r"bytes (\d+)-\d+/(.+)", response.headers.get("Content-Range", "")):
            position, total = int(part[1]), part[2]
        if total.isdecimal() and int(total) != size:
            raise TransferError(f"the server's file has {int(total):,} bytes, not {size:,}")
        for chunk in response.iter_content(_CHUNK):
            yield chunk[max(start - position, 0) : max(size - position, 0)]
            position += len(chunk)
            if position >= size:
                return

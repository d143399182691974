"""One large file over HTTP, from a server that may stall, hang up or ignore Range."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from http import HTTPStatus
from itertools import takewhile
from pathlib import Path
from queue import Empty, Queue
from threading import Event, Thread
from urllib.parse import urlsplit

import requests

from spml_core.errors import UserError

TIMEOUT = (10.0, 30.0)  # seconds to connect, and to wait for the next bytes
PAUSES = (0.0, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)  # before each retry in a row that gains nothing
RETRIES_WHEN_OFFLINE = 2  # if not a byte has come
_BEAT = 0.2  # the longest time between two reports
_CHUNK = 16 * 1024  # the most that a broken connection loses


class TransferError(Exception):
    """Holds the cause, as a phrase."""


def check_mirror(mirror: str) -> str:
    """The base address, with its final slash."""
    try:
        parts = urlsplit(mirror.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return mirror.strip().rstrip("/") + "/"
    except ValueError:
        pass
    raise UserError(f"The mirror {mirror!r} is not a web address such as https://example.org/coco.")


def explain(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not valid"
    return "the server does not answer" if "timed out" in str(error) else "the connection failed"


def download(address: str, target: Path, size: int, report: Callable[[int], None]) -> None:
    """Extend `target` to `size` bytes. `report` gets the bytes held, also while nothing comes."""
    failures, connected = 0, False
    with target.open("ab") as file:
        while (before := file.tell()) < size:
            try:
                with closing(_patiently(_read(address, before, size))) as chunks:
                    for chunk in chunks:
                        file.write(chunk)
                        report(file.tell())
                cause = "the server stopped early"
            except requests.RequestException as error:
                cause = explain(error)
                if _is_final(error):
                    raise TransferError(cause) from error
            if file.tell() > before:
                failures, connected = 0, True
                continue
            if failures >= (len(PAUSES) if connected else RETRIES_WHEN_OFFLINE):
                raise TransferError(cause)
            resume_at = time.monotonic() + PAUSES[failures]
            while time.monotonic() < resume_at:
                time.sleep(_BEAT)
                report(before)
            failures += 1


def _is_final(error: requests.RequestException) -> bool:
    if error.response is None:
        return False
    status = error.response.status_code
    return status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _read(address: str, start: int, size: int) -> Iterator[bytes]:
    """The bytes from `start` on. Earlier ones, if the server sends them, become empty chunks."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        position, total = 0, response.headers.get("Content-Length", "")
        if response.status_code == HTTPStatus.PARTIAL_CONTENT:
            found = re.fullmatch(r"bytes (\d+)-\d+/(.+)", response.headers.get("Content-Range", ""))
            if not found or int(found[1]) > start:
                raise TransferError("the server sent the wrong part of the file")
            position, total = int(found[1]), found[2]
        if total.isdecimal() and int(total) != size:
            raise TransferError(f"the server's file has {int(total):,} bytes, not {size:,}")
        for chunk in response.iter_content(_CHUNK):
            yield chunk[max(start - position, 0) : size - position]
            position += len(chunk)
            if position >= size:
                return


def _patiently(chunks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Yields empty chunks while the server is silent, so that a cancellation need not wait."""
    inbox: Queue[bytes | Exception | None] = Queue(maxsize=256)
    unwanted = Event()

    def receive() -> None:
        try:
            for chunk in takewhile(lambda _: not unwanted.is_set(), chunks):
                inbox.put(chunk)
            inbox.put(None)
        except Exception as error:
            inbox.put(error)

    Thread(target=receive, daemon=True).start()
    try:
        while True:
            try:
                item = inbox.get(timeout=_BEAT)
            except Empty:
                item = b""
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        unwanted.set()
        while not inbox.empty():  # frees the thread if it waits for room
            inbox.get()

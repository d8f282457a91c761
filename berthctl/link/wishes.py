"""What was asked for, checked before any cluster is touched. Empty means not given."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api.kinds import ENDPOINT, NAMESPACE_PATTERN
from berth.api.names import DNS_LABEL
from berth.errors import UserError
from berth.link import credentials
from berth.net.pki import CA_FILE, Authority
from berth.settings.durations import parse_duration

_MAX_FILE_BYTES = 2**20


@dataclass(frozen=True)
class Wish:
    namespace: str = ""
    grants: tuple[str, ...] = ()
    dials_in: bool = False
    endpoint: str = ""
    target_name: str = ""
    source_name: str = ""
    authority: Authority | None = None
    validity: str = ""
    seconds: float = 60.0

    def __post_init__(self) -> None:
        if self.namespace and self.grants:
            raise UserError("--namespace grants that namespace alone; leave out --grant and -A")


def name(option: str, text: str | None) -> str:
    if text is None:
        return ""
    if not re.fullmatch(DNS_LABEL, text := text.strip()):
        raise UserError(f"{option}: {text[:80]!r} is not up to 63 of a-z, 0-9 and inner hyphens")
    return text


def grants(texts: Iterable[str]) -> tuple[str, ...]:
    found = [part for text in texts for part in text.replace(",", " ").split() or [""]]
    for part in found:
        if not re.fullmatch(NAMESPACE_PATTERN, part):
            raise UserError(f"--grant: {part[:80]!r} is not a namespace, or a pattern with *")
    return tuple(dict.fromkeys(found))


def endpoint(text: str | None) -> str:
    if text is None:
        return ""
    text = text.strip().lower()
    if len(text) > 260 or not re.fullmatch(ENDPOINT, text):
        raise UserError(f"--endpoint: {text[:80]!r} is not HOST:PORT, such as berth.test:7443")
    return text


def authority(certificate: Path | None, key: Path | None) -> Authority | None:
    if not certificate and not key:
        return None
    if not certificate or not key:
        raise UserError("--ca-cert and --ca-key go together")
    files = {CA_FILE: _read(certificate), credentials.CA_KEY_FILE: _read(key)}
    return credentials.trust_in("--ca-cert and --ca-key", files).authority


def validity(text: str | None) -> str:
    if text is None:
        return ""
    with _naming("--validity"):
        credentials.parse_validity(text)
    return text.strip()


def seconds(text: str) -> float:
    with _naming("--timeout"):
        return parse_duration(text)


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    if not content:
        raise UserError(f"{file} is empty")
    return content


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None

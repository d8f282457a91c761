"""A listener's own certificate, kept current from a folder or a Secret."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from berth.kube.calls import resource_path
from berth.kube.client import Client
from berth.kube.watch import Watch
from berth.link import credentials
from berth.link.credentials import CredentialsError, Files, SecretName, Trust
from berth.net import pki
from berth.net.pki import CA_FILE, CERTIFICATE_FILE, TLS_FILES
from berth.observability.certificates import show_expiry

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_FILES = (*TLS_FILES, credentials.CA_KEY_FILE, credentials.HOSTS_FILE, credentials.VALIDITY_FILE)


class Identity:
    """Ready-made, or else issued from the CA by each replica for itself, and never stored."""

    def __init__(self, origin: Path | SecretName) -> None:
        """Raises CredentialsError for a bad folder. A Secret may come later."""
        self.trust: Trust | None = None
        self.own: pki.Credentials | None = None
        self.self_issued = False
        self._origin = origin
        self._in_secret: Files = {}
        self._files: Files = {}
        self._due: datetime | None = None
        if isinstance(origin, Path):
            self._load(self._read())

    async def keep_current(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            if isinstance(self._origin, SecretName):
                watch = Watch(
                    client,
                    resource_path("secrets", self._origin.namespace),
                    credentials.decode_secret,
                    lambda secret: self._secret_holds(secret.data),
                    lambda uid, last: self._secret_holds({}),
                    selectors={"fieldSelector": f"metadata.name={self._origin.name}"},
                )
                tasks.create_task(watch.run())
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self._refresh()

    def _secret_holds(self, files: Files) -> None:
        self._in_secret = files
        if not files:
            log.warning("%s is gone or empty, so nobody can connect", self._origin)
            self.trust, self.own, self._files, self._due = None, None, {}, None
        self._refresh()

    def _refresh(self) -> None:
        files = self._read()
        if files != self._files or (self._due and self._due <= datetime.now(UTC)):
            try:
                self._load(files)
            except CredentialsError as error:
                # A folder's files may be caught between two writes.
                log.warning("%s; the last good certificates stay in use", error)

    def _read(self) -> Files:
        if isinstance(self._origin, SecretName):
            return self._in_secret
        files = {}
        for name in _FILES:
            with suppress(OSError):
                files[name] = (self._origin / name).read_bytes()
        return files

    def _trust_in(self, files: Files) -> Trust:
        try:
            return credentials.trust_in(self._origin, files)
        except CredentialsError as error:
            if not files.get(CERTIFICATE_FILE):
                raise
            # A ready-made certificate needs no CA's key.
            trust = credentials.trust_in(self._origin, {CA_FILE: files.get(CA_FILE, b"")})
            log.warning("%s; callers cannot renew their certificates", error)
            return trust

    def _load(self, files: Files) -> None:
        self._files, self._due = files, None
        trust = self._trust_in(files)
        if trust.authority and not files.get(CERTIFICATE_FILE):
            with credentials.blaming(self._origin, credentials.HOSTS_FILE):
                if not (hosts := credentials.hosts_in(files)):
                    raise ValueError("it names no host")
                own = trust.authority.issue("berth", hosts=hosts, validity=trust.validity)
            self.self_issued, self._due = True, pki.renewal_time(own.certificate)
        else:
            own, self.self_issued = credentials.credentials_in(self._origin, files), False
        self.trust, self.own = trust, own
        show_expiry(self._origin, own.certificate)
        until = pki.expiry(own.certificate)
        log.info("serving a certificate from %s, valid until %s", self._origin, until)

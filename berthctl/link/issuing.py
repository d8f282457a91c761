"""Decides what a link's Secrets must hold, from what they hold now."""

import hashlib
import secrets
from contextlib import suppress

from berth.errors import UserError
from berth.link import credentials
from berth.link.credentials import CA_KEY_FILE, HOSTS_FILE, VALIDITY_FILE, Files
from berth.net import pki
from berth.net.pki import CA_FILE, CERTIFICATE_FILE, TLS_FILES


def with_authority(title: object, files: Files, given: pki.Authority | None, life: str) -> Files:
    """A CA that is there stays, since other links depend on it."""
    if not files.get(CA_FILE):
        # Two CAs of one name could be mistaken for each other in a handshake.
        authority = given or pki.Authority.create(f"Berth {secrets.token_hex(8)}")
        files = {**files, CA_FILE: authority.certificate, CA_KEY_FILE: authority.key}
    elif given:
        with credentials.blaming(title, CA_FILE):
            if pki.read_certificate(files[CA_FILE]) != pki.read_certificate(given.certificate):
                raise ValueError("it has another CA than --ca-cert, which other links may need")
        files = {CA_KEY_FILE: given.key, **files}
    return {**files, VALIDITY_FILE: life.encode()} if life else files


def with_host(files: Files, endpoint: str) -> Files:
    host, hosts = endpoint.rpartition(":")[0].strip("[]").lower(), credentials.hosts_in(files)
    if files.get(CERTIFICATE_FILE) or host in hosts:
        return files
    return {**files, HOSTS_FILE: "\n".join([*hosts, host, ""]).encode()}


def for_dialer(name: str, files: Files, signer: credentials.Trust, peer_ca: bytes) -> Files:
    """What is there, if it still works."""
    with suppress(credentials.CredentialsError):
        own = credentials.credentials_in("", files)
        signed = pki.descends_from(signer.ca, pki.read_certificates(own.certificate))
        if signed and pki.common_name(own.certificate) == name:
            trusted = pki.read_certificate(peer_ca) in pki.read_certificates(own.ca)
            return files if trusted else {**files, CA_FILE: own.ca + peer_ca}
    if not signer.authority:
        raise UserError(f"{signer.title} has no ca.key to issue with; give --ca-cert and --ca-key")
    issued = signer.authority.issue(name, client=True, validity=signer.validity)
    return {**files, **dict(zip(TLS_FILES, issued._replace(ca=peer_ca), strict=True))}


def fingerprint(files: Files) -> str:
    return hashlib.sha256(files.get(CA_FILE, b"")).hexdigest()

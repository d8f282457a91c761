"""A listener on loopback, with certificates that someone else made."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from berth.link import listener
from berth.link.dialer import Connection
from berth.link.identity import Identity
from berth.link.listener import Listener
from berth.link.pipes import CONNECT, Ending
from berth.link.v1 import link_pb2 as wire
from berth.net import pki
from berthctl.sandbox.control_plane import LOOPBACK, free_port


def rsa_authority(name, parent=None):
    key = rsa.generate_private_key(65537, 2048)
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    issuer = pki.read_certificate(parent.certificate).subject if parent else subject
    signer = serialization.load_pem_private_key(parent.key, None) if parent else key
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.BasicConstraints(True, None), True).sign(
        signer, hashes.SHA256()
    )
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return pki.Authority.load(
        pki.bundle([signed]), key.private_bytes(*form, serialization.NoEncryption())
    )


@asynccontextmanager
async def listening(folder, other_roots=b"", handler=None):
    """Gives `call`, which returns the name that the listener saw, or the status."""
    identity, address = Identity(folder), f"{LOOPBACK}:{free_port()}"
    gate = SimpleNamespace(
        roots=lambda: other_roots + identity.trust.ca, trust_for=lambda name: identity.trust
    )

    async def greet(name, pipe):
        return Ending("ABORTED", name)

    async def call(own):
        tls = grpc.ssl_channel_credentials(own.ca, own.key, own.certificate)
        async with grpc.aio.secure_channel(
            address, tls, [("grpc.use_local_subchannel_pool", 1)]
        ) as channel:
            with pytest.raises(grpc.aio.AioRpcError) as ended:
                async for _ in Connection(channel, asyncio.Event()).open(CONNECT).incoming:
                    pass
        code = ended.value.code().name
        return ended.value.details() if code == "ABORTED" else code

    async with Listener(identity, gate, {CONNECT: handler or greet}).listening(address):
        keeping = asyncio.create_task(identity.keep_current(None))
        yield call
        keeping.cancel()


def test_changed_files_are_picked_up_and_broken_ones_are_not(tmp_path, caplog):
    old, new = pki.Authority.create("old"), pki.Authority.create("new")

    async def run():
        old.issue("server", hosts=[LOOPBACK]).write(tmp_path)
        # As in a folder where all of them were made.
        (tmp_path / "ca.key").write_text("under a password")
        async with listening(tmp_path) as call, asyncio.timeout(30):
            (tmp_path / "tls.key").write_text("half")
            while "the last good certificates stay" not in caplog.text:
                assert await call(old.issue("a", client=True)) == "a"
                await asyncio.sleep(0.1)
            new.issue("server", hosts=[LOOPBACK]).write(tmp_path)
            while await call(new.issue("b", client=True)) != "b":  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            assert (
                await call(old.issue("a", client=True)._replace(ca=new.certificate))
                == "UNAVAILABLE"
            )

    asyncio.run(run())


@pytest.mark.parametrize("trusted", ["root", "intermediate"])
def test_an_intermediate_ca(tmp_path, trusted):
    root = rsa_authority("root")
    middle = rsa_authority("middle", root)
    server, client = middle.issue("server", hosts=[LOOPBACK]), middle.issue("a", client=True)
    if trusted == "root":
        server, client = (
            pki.Credentials(root.certificate, own.certificate + own.ca, own.key)
            for own in (server, client)
        )

    async def run():
        async with listening(server.write(tmp_path)) as call:
            assert await call(client) == "a"

    asyncio.run(run())


def test_the_cas_of_other_callers_neither_get_in_nor_keep_out(tmp_path):
    ours = pki.Authority.create("ours")
    # One of the same name, and more names than a handshake could list.
    others = [pki.Authority.create(name) for name in ["ours", *(f"{n:064}" for n in range(1000))]]

    async def run():
        folder = ours.issue("server", hosts=[LOOPBACK]).write(tmp_path)
        async with listening(folder, b"".join(other.certificate for other in others)) as call:
            assert await call(ours.issue("a", client=True)) == "a"
            stranger = others[1].issue("a", client=True)._replace(ca=ours.certificate)
            assert await call(stranger) == "UNAUTHENTICATED"

    asyncio.run(run())


def test_stream_that_ends_during_its_first_write_still_gives_its_reason(tmp_path):
    authority = pki.Authority.create("ca")
    authority.issue("server", hosts=[LOOPBACK]).write(tmp_path)

    async def hasty(name, pipe):
        writing = asyncio.create_task(pipe.write(wire.CandidateBatch()))
        await asyncio.sleep(0)
        writing.cancel()
        return Ending("ABORTED", "the reason")

    async def run():
        async with listening(tmp_path, handler=hasty) as call, asyncio.timeout(10):
            return [await call(authority.issue("a", client=True)) for _ in range(10)]

    assert set(asyncio.run(run())) == {"the reason"}


def test_open_streams_chain_is_verified_again_only_when_the_ca_changes(tmp_path, monkeypatch):
    old, new = pki.Authority.create("old"), pki.Authority.create("new")
    old.issue("server", hosts=[LOOPBACK]).write(tmp_path)
    verify = Mock(wraps=pki.descends_from)
    monkeypatch.setattr(pki, "descends_from", verify)
    monkeypatch.setattr(listener, "_RECHECK_SECONDS", 0.01)

    async def outlast_the_ca(name, pipe):
        await asyncio.sleep(0.1)
        new.issue("server", hosts=[LOOPBACK]).write(tmp_path)
        await asyncio.Future()

    async def run():
        async with listening(tmp_path, handler=outlast_the_ca) as call, asyncio.timeout(30):
            return await call(old.issue("a", client=True))

    assert asyncio.run(run()) == "UNAUTHENTICATED"
    assert [each.args[0] for each in verify.call_args_list] == [old.certificate, new.certificate]

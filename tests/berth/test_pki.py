import ipaddress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError
from prometheus_client import REGISTRY

from berth.net.pki import Authority, expiry, names_host, read_certificate
from berth.observability.certificates import in_use, show_expiry

NOW = datetime(2030, 1, 1, tzinfo=UTC)
AUTHORITY = Authority.create("test", now=NOW)


def verify(credentials, host, when):
    policy = PolicyBuilder().store(Store([read_certificate(AUTHORITY.certificate)])).time(when)
    policy.build_server_verifier(host).verify(read_certificate(credentials.certificate), [])


def test_a_stored_authority_issues_for_names_and_addresses_until_the_given_time():
    loaded = Authority.load(AUTHORITY.certificate, AUTHORITY.key)
    issued = loaded.issue("a", hosts=["a.test", "::1"], validity=timedelta(days=2), now=NOW)
    verify(issued, x509.DNSName("a.test"), NOW)
    verify(issued, x509.IPAddress(ipaddress.ip_address("::1")), NOW + timedelta(days=1))
    with pytest.raises(VerificationError):
        verify(issued, x509.DNSName("a.test"), NOW + timedelta(days=3))
    certificate = read_certificate(issued.certificate)
    assert [names_host(certificate, h) for h in ("a.test", "::1", "b.test")] == [True, True, False]
    assert "PRIVATE" not in repr(loaded)


LEAF = AUTHORITY.issue("leaf", client=True)
UNUSABLE = {
    "the certificate is not PEM": (b"x", AUTHORITY.key),
    "the certificate is not a CA's": (LEAF.certificate, LEAF.key),
    "the key is not PEM without a password": (AUTHORITY.certificate, b""),
    "the key does not belong to the certificate": (AUTHORITY.certificate, LEAF.key),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_authority_is_refused_with_the_cause(cause):
    with pytest.raises(ValueError, match=cause):
        Authority.load(*UNUSABLE[cause])


def test_an_expiry_is_shown_while_any_connection_uses_the_certificate():
    def shown():
        name = "berth_certificate_expiration_timestamp_seconds"
        return REGISTRY.get_sample_value(name, {"origin": "shared"})

    certificate = Authority.create("ca").issue("source", client=True).certificate
    with in_use("shared"):
        with in_use("shared"):
            show_expiry("shared", certificate)
        assert shown() == expiry(certificate).timestamp()
    assert shown() is None

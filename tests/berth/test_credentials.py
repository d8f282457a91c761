from datetime import UTC, datetime, timedelta

import pytest

from berth.link.credentials import CredentialsError, credentials_in, trust_in
from berth.net import pki
from berth.net.pki import TLS_FILES

CA, TWIN = pki.Authority.create("same name"), pki.Authority.create("same name")
GOOD = dict(zip(TLS_FILES, CA.issue("a", client=True), strict=True))
OLD = CA.issue("a", client=True, now=datetime(2020, 1, 1, tzinfo=UTC), validity=timedelta(days=1))

UNUSABLE = {
    "S has no tls.crt, tls.key": {"tls.crt": b"", "tls.key": b""},
    "S: ca.crt: the certificate is not PEM": {"ca.crt": b"x"},
    "S: ca.crt: it is larger than 512 KiB": {"ca.crt": CA.certificate * 2000},
    "S: tls.crt: the certificate expired on 2020-01-02 00:00 UTC": {"tls.crt": OLD.certificate},
    "S: tls.key: the key does not belong to the certificate": {"tls.key": CA.key},
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_unusable_credentials_are_refused_with_the_cause(message):
    with pytest.raises(CredentialsError) as refused:
        credentials_in("S", GOOD | UNUSABLE[message])
    assert str(refused.value) == message


def test_files_from_another_system_read_the_same():
    edited = {name: b"\xef\xbb\xbf" + pem.replace(b"\n", b" \r\n") for name, pem in GOOD.items()}
    assert credentials_in("S", edited) == credentials_in("S", GOOD)
    assert trust_in("S", edited | {"validity": b" 2H\r\n"}).validity == timedelta(hours=2)


def test_a_renewal_takes_only_the_key_and_falls_due_halfway():
    key, request = pki.new_request()
    renewed = CA.certify_client("a", request, timedelta(days=2))
    pki.check_pair(renewed, key)
    assert pki.common_name(renewed) == "a"
    assert pki.expiry(renewed) - pki.renewal_time(renewed) == timedelta(days=1)
    with pytest.raises(ValueError, match="not PKCS #10"):
        CA.certify_client("a", request[:-60], timedelta(days=2))


def test_descent_is_by_signature_and_only_through_authorities():
    leaf = pki.read_certificates(GOOD["tls.crt"])
    assert pki.descends_from(TWIN.certificate + CA.certificate, leaf)
    assert not pki.descends_from(TWIN.certificate, leaf)
    assert not pki.descends_from(TWIN.certificate, leaf + pki.read_certificates(TWIN.certificate))
    by_leaf = pki.Authority(GOOD["tls.crt"], GOOD["tls.key"]).issue("b", client=True)
    assert not pki.descends_from(CA.certificate, pki.read_certificates(by_leaf.certificate) + leaf)

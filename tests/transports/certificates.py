"""Certificates, made for the test."""

import datetime
import ipaddress
import uuid
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

DAY = datetime.timedelta(days=1)
LOOPBACK_NAMES = [
    x509.DNSName("localhost"),
    x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
    x509.IPAddress(ipaddress.ip_address("::1")),
]
SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


@dataclass
class Identity:
    """A certificate and its key, also as files."""

    certificate: x509.Certificate
    private_key: object
    cert: Path
    key: Path

    def sign(self, name, **options):
        return make_identity(self.cert.parent, name, issuer=self, **options)

    def sign_server(self, **options):
        return self.sign("broker", alternative_names=LOOPBACK_NAMES, **options)

    def key_pem(self, form=PrivateFormat.PKCS8, encryption=None):
        return self.private_key.private_bytes(Encoding.PEM, form, encryption or NoEncryption())

    def key_der(self):
        return self.private_key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())


def make_authority(folder, issuer=None):
    return make_identity(folder, f"authority {uuid.uuid4()}", issuer=issuer, is_authority=True)


def make_identity(
    folder, name, *, issuer, is_authority=False, alternative_names=(), key=None, expired=False
):
    key = key or ec.generate_private_key(ec.SECP256R1())
    signer = issuer.private_key if issuer else key
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Example")]
    attributes += [x509.NameAttribute(NameOID.COMMON_NAME, name)] if name else []
    now = datetime.datetime.now(datetime.UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name(attributes))
        .issuer_name(issuer.certificate.subject if issuer else x509.Name(attributes))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - 2 * DAY)
        .not_valid_after(now - DAY if expired else now + DAY)
        .add_extension(x509.BasicConstraints(is_authority, None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if is_authority:
        builder = builder.add_extension(SIGNS_CERTIFICATES, True)
    if alternative_names:
        builder = builder.add_extension(x509.SubjectAlternativeName(alternative_names), False)
    certificate = builder.sign(signer, hashes.SHA256())

    stem = folder / str(certificate.serial_number)
    identity = Identity(certificate, key, stem.with_suffix(".crt"), stem.with_suffix(".key"))
    identity.cert.write_bytes(certificate.public_bytes(Encoding.PEM))
    identity.key.write_bytes(identity.key_pem())
    return identity

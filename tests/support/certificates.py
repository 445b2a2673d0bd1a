"""A certificate authority that lives for one test run."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self._folder, self._name = folder, _named(folder.name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.ca = self._sign(folder.name, self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name, password=None, address="127.0.0.1"):
        """The paths of a certificate and of its key."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.key"
        lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        path.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock))
        return self._sign(name, key, x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])), path

    def _sign(self, name, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        serial = x509.random_serial_number()
        draft = x509.CertificateBuilder(self._name, _named(name), key.public_key(), serial, now - day, now + day)
        path = self._folder / f"{name}.pem"
        path.write_bytes(draft.add_extension(extension, False).sign(self._key, hashes.SHA256()).public_bytes(PEM))
        return path


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])

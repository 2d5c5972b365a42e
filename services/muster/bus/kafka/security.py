"""How this process proves itself to Kafka, and checks Kafka in turn. It is all in MUSTER_KAFKA_* variables."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from muster.model.base import MusterError, shorten

MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
PASSWORD_LENGTH = 4096
_TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n", "off"), False
)


@dataclass(frozen=True, kw_only=True)
class Security:
    tls: ssl.SSLContext | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    mechanism: str = MECHANISMS[0]

    @classmethod
    def from_environment(cls) -> "Security":
        prefix = "MUSTER_KAFKA_"
        given = {name.removeprefix(prefix): value for name, value in os.environ.items() if name.startswith(prefix)}
        given = {name: value for name, value in given.items() if value}
        return cls(
            tls=_tls(given) if _wants_tls(given) else None,
            user=given.get("USER"),
            password=_password(given),
            mechanism=_mechanism(given),
        )

    @property
    def options(self) -> dict[str, Any]:
        """For aiokafka. They hold the password, so never log them."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        if not self.user:
            return {"security_protocol": transport, "ssl_context": self.tls}
        return {
            "security_protocol": f"SASL_{transport}",
            "ssl_context": self.tls,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.user,
            "sasl_plain_password": self.password,
        }

    @property
    def who(self) -> str:
        return f"user {shorten(self.user)!r}" if self.user else "this client"


def _wants_tls(given: Mapping[str, str]) -> bool:
    """A login implies TLS, so that no password travels in the clear unless someone has said so."""
    has_files = any(name in given for name in ("CA", "CERT", "KEY"))
    if "TLS" not in given:
        return has_files or "USER" in given
    if (wanted := _TRUTH.get(given["TLS"].strip().lower())) is None:
        raise MusterError("MUSTER_KAFKA_TLS must be true or false")
    if has_files and not wanted:
        raise MusterError("--kafka-ca, --kafka-cert and --kafka-key are for TLS, which --kafka-tls has turned off")
    return wanted


def _tls(given: Mapping[str, str]) -> ssl.SSLContext:
    authority, certificate, key = given.get("CA"), given.get("CERT"), given.get("KEY")
    if key and not certificate:
        raise MusterError("--kafka-key needs --kafka-cert")
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise MusterError(
            f"cannot use {authority} as Kafka's authority: {_fault(error, 'no PEM certificate')}"
        ) from None
    if certificate:
        try:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, key, given.get("KEY_PASSWORD", "")[:1000])
        except (OSError, ValueError) as error:
            wanted = "no PEM certificate with its key; an encrypted key needs MUSTER_KAFKA_KEY_PASSWORD"
            files = f"{certificate} and {key}" if key else certificate
            raise MusterError(f"cannot use {files} as a client certificate: {_fault(error, wanted)}") from None
    return context


def _fault(error: Exception, lacking: str) -> str:
    unreadable = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
    return str(getattr(error, "strerror", error)) if unreadable else f"found {lacking}"


def _mechanism(given: Mapping[str, str]) -> str:
    mechanism = given.get("SASL", MECHANISMS[0]).upper()
    if mechanism not in MECHANISMS:
        raise MusterError(f"{shorten(mechanism)!r} is no SASL mechanism that Muster has: use {', '.join(MECHANISMS)}")
    return mechanism


def _password(given: Mapping[str, str]) -> str | None:
    if "USER" not in given:
        if any(name in given for name in ("PASSWORD", "PASSWORD_FILE", "SASL")):
            raise MusterError("a Kafka password or SASL mechanism needs --kafka-user")
        return None
    if "PASSWORD_FILE" in given:
        password, source = _first_line(given["PASSWORD_FILE"]), "the first line of the Kafka password's file"
    elif "PASSWORD" in given:
        password, source = given["PASSWORD"], "MUSTER_KAFKA_PASSWORD"
    else:
        raise MusterError("--kafka-user needs a password: give --kafka-password-file, or set MUSTER_KAFKA_PASSWORD")
    if not (0 < len(password) <= PASSWORD_LENGTH and password.isprintable()):
        raise MusterError(f"{source} must be a password of 1 to {PASSWORD_LENGTH} printable characters")
    return password


def _first_line(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.readline(PASSWORD_LENGTH + 2).rstrip("\r\n")
    except OSError as error:
        # The path stays unsaid, in case someone gave the password itself for it.
        raise MusterError(f"cannot read the file that --kafka-password-file names: {error.strerror}") from None

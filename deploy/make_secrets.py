#!/usr/bin/env python3
"""Makes the secrets that docker-compose.yml needs, in deploy/secrets. Those that exist are kept.

Usage: make_secrets.py [NODE…], which also gives each NODE a login at Mosquitto. It needs openssl.
"""

import base64
import hashlib
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).with_name("secrets")
LOGINS = ("muster-gateway", "muster-bridge", "agent-1", "agent-2")
HASH_ROUNDS = 101
"""Mosquitto's own default. The passwords are random, so more would add nothing."""


def main(nodes: list[str]) -> None:
    if not all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,200}", node) for node in nodes):
        sys.exit(__doc__)
    if not shutil.which("openssl"):
        sys.exit("openssl must be installed, to make Mosquitto's certificate.")
    # A container reads a secret under its own user id, so the files are open to all and the folder keeps them private.
    os.umask(0o022)
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    FOLDER.chmod(0o700)
    for name in ("postgres-password", *(f"mqtt-{login}" for login in (*LOGINS, *nodes))):
        write_once(name, secrets.token_hex(24))
    (FOLDER / "mosquitto-passwords").write_text("".join(map(password_line, sorted(FOLDER.glob("mqtt-*")))))
    if not (FOLDER / "mosquitto-certificate").exists():
        make_certificate()
    # Last, since Compose takes this file for the sign that all are there. Hex digits are also valid base 64.
    write_once("kafka.env", f"CLUSTER_ID={secrets.token_hex(11)[:21]}A")
    print(f"The secrets are in {FOLDER}.")


def write_once(name: str, line: str) -> None:
    if not (FOLDER / name).exists():
        (FOLDER / name).write_text(f"{line}\n")


def password_line(file: Path) -> str:
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", file.read_bytes().strip(), salt, HASH_ROUNDS)
    encoded = "$".join(base64.b64encode(part).decode() for part in (salt, digest))
    return f"{file.name.removeprefix('mqtt-')}:$7${HASH_ROUNDS}${encoded}\n"


def make_certificate() -> None:
    """It signs itself, so its clients name it as their authority."""
    key = FOLDER / "mosquitto-key"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650", "-subj", "/CN=mosquitto"]
    extensions = ["-addext", "subjectAltName=DNS:mosquitto,IP:127.0.0.1"]
    files = ["-keyout", str(key), "-out", str(FOLDER / "mosquitto-certificate")]
    made = subprocess.run(["openssl", *request, *extensions, *files], capture_output=True, text=True)
    if made.returncode:
        sys.exit(f"openssl could not make Mosquitto's certificate:\n{made.stderr}")
    key.chmod(0o644)


if __name__ == "__main__":
    main(sys.argv[1:])

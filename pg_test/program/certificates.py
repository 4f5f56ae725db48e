"""Certificates for the tests, made by openssl."""

import subprocess
from pathlib import Path

CURVE = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]


def issue(
    folder: Path, name: str, subject: str, ca: str | None = None, extension: str | None = None
) -> None:
    """Writes NAME.crt and NAME.key.

    Without `ca` it is self-signed. Without `extension`, OpenSSL before 3.2 makes it version 1.
    """

    def openssl(*arguments: str) -> None:
        subprocess.run(["openssl", *arguments], cwd=folder, check=True, capture_output=True)

    request = ["req", "-new", "-nodes", *CURVE, "-keyout", f"{name}.key", "-subj", f"/CN={subject}"]
    if ca is None:
        openssl(*request, "-x509", "-out", f"{name}.crt")
        return
    openssl(*request, "-out", f"{name}.csr")
    signing = ["-CA", f"{ca}.crt", "-CAkey", f"{ca}.key", "-CAcreateserial"]
    if extension:
        (folder / f"{name}.ext").write_text(extension)
        signing += ["-extfile", f"{name}.ext"]
    openssl("x509", "-req", "-in", f"{name}.csr", *signing, "-out", f"{name}.crt")

"""Which release, and which exact code, this is."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.2.0"


@cache
def code_fingerprint() -> str:
    """Changes with the package's source, so that nothing stored outlives the code that made it."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    # In one order and with one kind of line end, so that a Windows checkout matches a Linux one.
    for path in sorted(package.rglob("*.py"), key=Path.as_posix):
        if path.relative_to(package).parts[0] not in ("reporting", "scenarios"):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()

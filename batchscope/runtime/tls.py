"""PEM files that the settings name, checked before any server is asked."""

import ssl
from pathlib import Path

from batchscope.schemas.errors import WrongUsage


def trusting(ca: Path | None, setting: str) -> ssl.SSLContext:
    """A client's context that trusts this authority alone, or with None those of the system."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        fix = "Name the PEM file of the authority that signed the server's certificate."
        raise WrongUsage(setting, f"cannot use {ca} ({cause})", fix) from None
    # Newer Pythons refuse many a site's own authority that librdkafka accepts, and the two must agree.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

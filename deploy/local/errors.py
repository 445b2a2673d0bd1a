"""The two ways in which a local server fails to appear."""


class Unavailable(Exception):
    """The server cannot be installed on this machine. A test that needs it should skip."""


class StartFailed(Exception):
    """The server is installed but did not come up. That is a fault, so a test should fail."""

"""Who is asking, and so what they may see."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Viewer:
    """Anyone but an administrator sees only their own jobs, their teams' workloads and cluster totals."""

    user: str | None = None
    teams: frozenset[str] = frozenset()
    is_admin: bool = False
    # Those that the user leads, and whose jobs the user so sees too.
    accounts: frozenset[str] = frozenset()


# Whoever can open the store itself, as on the command line.
ADMIN = Viewer(is_admin=True)

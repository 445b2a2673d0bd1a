"""Programs from conda-forge, installed without conda."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deploy.local import cache
from deploy.local.errors import Unavailable


def provide(name: str, specs: Sequence[str]) -> Path:
    return cache.provide(name, specs, lambda prefix: install(prefix, specs))


def install(prefix: Path, specs: Sequence[str]) -> None:
    try:
        # A thread of its own, because the caller may already be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(prefix, specs, cache.root() / "conda")).result()
    except Exception as error:  # rattler's errors share no base class
        raise Unavailable(f"{', '.join(specs)} from conda-forge: {error}") from error


async def _install(prefix: Path, specs: Sequence[str], downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=downloads / "packages", show_progress=False)

"""Installs conda-forge packages into the user's cache, whole or not at all."""

import asyncio
import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
from filelock import FileLock

from hwgen.errors import InputError

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("HWGEN_CACHE") or platformdirs.user_cache_path("hwgen")).absolute()


def installed_prefix(packages: Sequence[str], advice: str) -> Path:
    """The folder that holds `packages`, the first of which names it; installed on first use."""
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    prefix = cache_folder() / "tools" / f"{packages[0].replace('==', '-')}-{digest}"
    if prefix.is_dir():
        return prefix
    staging = prefix.with_name(prefix.name + ".partial")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / "install.lock"):
            if prefix.is_dir():  # another process installed it while this one waited
                return prefix
            log.warning("Installing %s from conda-forge into %s (once)", packages[0], prefix)
            shutil.rmtree(staging, ignore_errors=True)
            try:
                # In a thread of its own, because a notebook's thread already runs an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(packages, staging, prefix)).result()
                staging.rename(prefix)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except Exception as error:  # rattler's many errors share no base class
        raise InputError(
            f"Could not install {packages[0]} from conda-forge into {prefix.parent}: {error}\n"
            f"Check the network connection, set HWGEN_CACHE to a writable folder, or {advice}."
        ) from error
    return prefix


async def _install(packages: Sequence[str], staging: Path, prefix: Path) -> None:
    import rattler

    downloads = cache_folder() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=staging,
        alternative_target_prefix=prefix,  # the path that is written into the files
        cache_dir=downloads / "packages",
        show_progress=False,
    )

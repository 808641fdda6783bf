"""Installs conda-forge and Python packages into the user's cache, whole or not at all."""

import asyncio
import hashlib
import logging
import os
import shutil
import sys
import venv
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import platformdirs
from filelock import FileLock

from hwgen.backend.flow.tools import SCRIPTS
from hwgen.support.errors import InputError
from hwgen.support.processes import run

log = logging.getLogger(__name__)

_CHANNEL = "conda-forge"


def cache_folder() -> Path:
    return Path(os.environ.get("HWGEN_CACHE") or platformdirs.user_cache_path("hwgen")).absolute()


def conda_prefix(packages: Sequence[str]) -> Path:
    """The folder for `packages`, the first of which names it. It exists once it is whole."""
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return cache_folder() / "tools" / f"{packages[0].replace('==', '-')}-{digest}"


def python_prefix(package: str) -> Path:
    """A virtual environment works only with the Python that made it."""
    return conda_prefix([package, sys.base_prefix, sys.implementation.cache_tag or ""])


def installed_prefix(packages: Sequence[str], advice: str) -> Path:
    """The folder that holds these conda-forge packages; installed on first use."""
    prefix = conda_prefix(packages)

    def install(staging: Path) -> None:
        _run_to_end(_install(packages, staging, prefix))
        if " " in str(prefix):
            quote_verilator_launcher(staging)
        staging.rename(prefix)

    staging = prefix.with_name(prefix.name + ".partial")
    return _once(f"{packages[0]} from conda-forge", prefix, staging, install, advice)


def quote_verilator_launcher(folder: Path) -> None:
    """Verilator's Perl script cannot start the program from a path with a space."""
    launcher = folder / "bin" / "verilator"
    if launcher.exists():
        launcher.unlink()  # it is a hard link into the downloads
        launcher.write_text(
            '#!/bin/sh\nulimit -s unlimited 2>/dev/null\nexec "$0"_bin "$@"\n', "utf-8"
        )
        launcher.chmod(0o755)


def installed_environment(package: str, advice: str) -> Path:
    """A virtual environment that holds this Python package; installed on first use."""
    prefix = python_prefix(package)

    def install(home: Path) -> None:
        _install_with_pip(package, home)
        prefix.unlink(missing_ok=True)
        # Its scripts hold its path, so it cannot be moved into place.
        if sys.platform == "win32":  # a link takes special rights there; copied scripts work too
            shutil.copytree(home / SCRIPTS, home / "copy" / SCRIPTS)
            (home / "copy").rename(prefix)
        else:
            prefix.symlink_to(home)

    home = cache_folder() / "environments" / prefix.name
    return _once(f"{package} with pip", prefix, home, install, advice)


def _once(
    what: str, prefix: Path, staging: Path, install: Callable[[Path], None], advice: str
) -> Path:
    if prefix.is_dir():
        return prefix
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / "install.lock"):
            if prefix.is_dir():  # another process installed it while this one waited
                return prefix
            log.warning("Installing %s into %s (once)", what, prefix)
            shutil.rmtree(staging, ignore_errors=True)
            try:
                install(staging)
            except BaseException:
                shutil.rmtree(staging, ignore_errors=True)
                raise
    except Exception as error:  # rattler's many errors share no base class
        raise InputError(
            f"Could not install {what} into {prefix.parent}: {error}\n"
            "Check the network connection, set HWGEN_CACHE to a writable folder with room, "
            f"or {advice}."
        ) from error
    return prefix


def _run_to_end(work: Coroutine[None, None, None]) -> None:
    """In a thread of its own, because a notebook's thread already runs an event loop."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # or an interrupt would wait for the download


def _install_with_pip(package: str, home: Path) -> None:
    venv.create(home, with_pip=True, symlinks=sys.platform != "win32")
    command = [str(home / SCRIPTS / "python"), "-I", "-m", "pip", "install", "--quiet", package]
    result = run(command)
    if result.returncode:
        raise RuntimeError("\n".join(result.stderr.strip().splitlines()[-3:]))


async def _install(packages: Sequence[str], staging: Path, prefix: Path) -> None:
    import rattler

    downloads = cache_folder() / "downloads"
    records = await rattler.solve(
        [_CHANNEL],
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

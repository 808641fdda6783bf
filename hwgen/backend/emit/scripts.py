"""Copies of the packages that run in an emitted folder, where hwgen may not be installed."""

from importlib import resources

from hwgen.backend.emit.names import Files

_SHARED = "processes.py"


def script_files(package: str, folder: str) -> Files:
    files = {file.name: file for file in resources.files(package).iterdir()}
    files[_SHARED] = resources.files("hwgen.support") / _SHARED
    return {
        f"{folder}/{name}": file.read_bytes()
        for name, file in files.items()
        if name.endswith((".py", ".cpp"))
    }

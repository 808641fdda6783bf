import subprocess

from hwgen.backend.emit.templates import _environment
from hwgen.backend.toolchain import find_tool


def compiled(folder, template, files=None, **values):
    """A function that runs the bench with plusargs, and returns what it prints."""
    bench = _environment().from_string(template).render(**values)
    sources = {"bench.v": bench.encode()}
    sources |= {path.rpartition("/")[2]: text for path, text in (files or {}).items()}
    for name, text in sources.items():
        (folder / name).write_bytes(text)
    compiler = find_tool("iverilog")
    subprocess.run([compiler, "-g2012", "-s", "bench", *sources], cwd=folder, check=True)

    def run(*plusargs):
        command = [compiler.with_name("vvp"), "-n", "a.out", *(f"+{arg}" for arg in plusargs)]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=60
        ).stdout

    return run

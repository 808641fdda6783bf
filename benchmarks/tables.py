"""Tables in the manual that a benchmark keeps up to date."""

from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "benchmarks"
MODELS = ROOT.parent / "shared" / "models"


def read_table(page: str, name: str) -> list[list[str]]:
    """The cells of the rows that `write_table` wrote."""
    rest = (ROOT / "docs" / page).read_text("utf-8").split(f"<!-- {name} -->\n")[1]
    return [line[2:-2].split(" | ") for line in rest[: rest.index("<!-- end -->")].splitlines()[2:]]


def write_table(page: str, name: str, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Replace what stands between the page's `<!-- name -->` and `<!-- end -->`."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    path = ROOT / "docs" / page
    before, rest = path.read_text("utf-8").split(f"<!-- {name} -->\n")
    after = rest[rest.index("<!-- end -->") :]
    path.write_text(f"{before}<!-- {name} -->\n{table}{after}", "utf-8")
    print(table)

"""`python -m hwgen` is the `hwgen` command."""

from hwgen.cli import main

main()

"""The `hwgen` command, which is also `python -m hwgen`."""

import gc
import signal


def main() -> None:
    # There is nothing to clean up yet, so Ctrl-C during this import needs no traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Most objects live to the end, so the usual search for cycles after every 700 finds little.
    gc.set_threshold(100_000, 20, 20)
    from hwgen import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # nor need Python search them all as it exits


if __name__ == "__main__":
    main()

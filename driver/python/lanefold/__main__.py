"""The `lanefold` command."""

import signal
import sys

from lanefold._native import run_command


def main() -> int:
    """Run the command line of this process, and return its exit status."""
    # Python's handler would act only after the command has finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.argv[0] = "lanefold"
    sys.exit(main())

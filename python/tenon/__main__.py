"""The `tenon` command, which is a native program inside the package."""

import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.execv(os.path.join(os.path.dirname(__file__), "tenon"), ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()

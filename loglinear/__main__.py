"""`python -m loglinear`."""

import sys

from loglinear.cli import main

if __name__ == "__main__":
    sys.exit(main())

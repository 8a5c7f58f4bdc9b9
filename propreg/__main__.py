"""`python -m propreg` is the `propreg` command."""

import sys

from propreg.cli import main

if __name__ == "__main__":
    sys.exit(main())

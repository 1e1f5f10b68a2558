"""The `treadle` command of an installed wheel."""

import os
import sys

from treadle import _bundle
from treadle._errors import Error


def main() -> None:
    try:
        binary = _bundle.binary()
    except Error as error:
        sys.exit(f"treadle: {error}")
    os.execv(binary, [binary, *sys.argv[1:]])


if __name__ == "__main__":
    main()

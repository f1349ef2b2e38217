"""`python -m qopt` is the `qopt` command."""

import sys

from qopt._cli import main

sys.exit(main())

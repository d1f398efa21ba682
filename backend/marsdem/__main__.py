"""Entry point of ``python -m marsdem``."""

import sys

from marsdem.cli import main

sys.exit(main())

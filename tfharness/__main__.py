"""`python -m tfharness`."""

from tfharness.cli import main

raise SystemExit(main())

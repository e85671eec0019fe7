"""`python -m deepmimic`."""

from deepmimic.cli import main

raise SystemExit(main())

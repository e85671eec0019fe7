from tfharness.cli import main

raise SystemExit(main())

from sinhala_assets.cli import main

raise SystemExit(main())

import sys

from rainlytics_nb.cli import main

sys.exit(main())

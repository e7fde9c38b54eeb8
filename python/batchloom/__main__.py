import sys

from batchloom.cli import main

sys.exit(main())

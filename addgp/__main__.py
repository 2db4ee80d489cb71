import sys

from addgp.cli import main

sys.exit(main())

"""The command `shmprof`, with the language's line in the table."""

import sys

from shmprof.cli.main import main
from shmprof.languages.table import LANGUAGES, Entry

LANGUAGES["tally"] = Entry("tests.languages.tally", "tests.languages.tally.text", "tallies")

sys.exit(main())

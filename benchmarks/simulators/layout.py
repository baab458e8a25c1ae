"""The names and constants that simulators, scorers and peers agree on.

It imports no library, so that it adds nothing to a peer's time.
"""

from typing import Any

Json = dict[str, Any]

CONFIG, TRUTH = "config.json", "truth.json"
CODE_COLUMNS = {"Diagnoses": "Code", "Prescriptions": "Drug"}

FIRST_DAY = 15706  # 2013-01-01, in days since 1970; a simulator's days count from here
DAYS = 3650
STRIDE = 8192  # more than any day, so that `who * STRIDE + day` sorts by both

# The search space of the claims databases (cohort and traps). Times are in days.
MARGIN = 7
WINDOWS = (30, 90, 180, 365, 730)
THRESHOLDS = (1, 2, 3, 5)

# The clinic.
TARGET_CODE = "TARGET"
SUPPLY = 30  # the days that a fill lasts
UNRELATED = "unrelated"  # the role of a code that has nothing to do with the target

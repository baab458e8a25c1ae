"""A command loads no large library that it has no use for."""

import subprocess
import sys

from tests.support import ROOT

MANY_TARGETS_AND_A_FIT = """
import sys
import numpy as np
import causaldisc.api.each
from causaldisc.stats import metrics

probability, target = np.array([0.1, 0.2, 0.3, 0.4]), np.array([False, True, False, True])
assert metrics.auc(probability, target) == 0.75
assert metrics.calibration_slope(probability, target, np.ones(4)) > 0
assert not {"sklearn", "matplotlib"} & set(sys.modules)
"""


def test_many_targets_and_the_fit_of_a_model_need_no_plots_and_no_learner():
    done = subprocess.run([sys.executable, "-c", MANY_TARGETS_AND_A_FIT], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

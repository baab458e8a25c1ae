"""What a factor on the rate of some rows adds to the log-likelihood, given each stratum's number of targets."""

import numpy as np

from causaldisc.runtime.arrays import Counts, Floats

_NEWTON_STEPS, _LONGEST_STEP = 4, 2.0  # from a start that is exact for one stratum, and near for many
_TINY = 1e-9


def exposure_gains(exposed_targets: Counts, exposed_shares: Floats, n_targets: Floats) -> Floats:
    """(n_exposures,) the gain at the best rate ratio of 1 or more, for each of several exposures taken alone.

    exposed_targets: (n_exposures,) over all strata.
    exposed_shares: (n_exposures, n_strata) the share of each stratum's expected targets that is exposed.
    n_targets: (n_strata,).
    """

    def logit(shares: Floats) -> Floats:
        shares = shares.clip(_TINY, 1 - _TINY)
        return np.log(shares / (1 - shares))

    shares, total = exposed_shares.clip(_TINY, 1 - _TINY), max(float(n_targets.sum()), _TINY)
    log_ratio = (logit(exposed_targets / total) - logit(shares @ n_targets / total)).clip(min=0)
    for _ in range(_NEWTON_STEPS if len(n_targets) > 1 else 0):
        raised = shares * np.exp(log_ratio)[:, None]
        chances = raised / (raised + 1 - shares)
        step = (exposed_targets - chances @ n_targets) / ((chances * (1 - chances)) @ n_targets + _TINY)
        log_ratio = (log_ratio + step.clip(-_LONGEST_STEP, _LONGEST_STEP)).clip(min=0)
    return np.asarray(exposed_targets * log_ratio - np.log1p(np.expm1(log_ratio)[:, None] * shares) @ n_targets)

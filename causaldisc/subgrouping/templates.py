"""A working starting point for each step that a user may replace."""

from causaldisc.runtime.errors import InputError, suggest

_COMMON = """\
# y: outcomes (0 or 1 if binary; for survival, pseudo-values of the restricted mean).  a: 0 control, 1 treated.
# x: a Polars frame of complete numeric columns.  After them, name any of: seed, family, propensity;
# for survival time, event, horizon{more}.
# Other parameters are your settings: --set {step}.NAME=VALUE
"""
_BODIES = {
    "filter": (
        "",
        '''\
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import scale


def my_filter(y, a, x, folds=5):
    """Return the names of the columns to keep."""
    model = LassoCV(cv=folds).fit(scale(x.to_numpy()), y)
    return [name for name, coefficient in zip(x.columns, model.coef_) if coefficient != 0]
''',
    ),
    "ple": (
        "; x_test, if you would rather return its predictions",
        '''\
from sklearn.ensemble import RandomForestRegressor


def my_ple(y, a, x, seed, max_features=5):
    """Return a function that predicts the outcome in each arm."""
    models = {}
    for arm in (0, 1):
        forest = RandomForestRegressor(50, min_samples_leaf=10, max_features=max_features, random_state=seed)
        models[f"mu{arm}"] = forest.fit(x.to_numpy()[a == arm], y[a == arm])
    return lambda new: {name: model.predict(new.to_numpy()) for name, model in models.items()}
''',
    ),
    "submod": (
        "; mu0, mu1; x_test, if you would rather return its labels",
        '''\
import numpy as np

from causaldisc.subgrouping.rules import Split


def my_submod(y, a, x, mu0, mu1, quantile=0.5):
    """Return a tree of Splits, None for no subgroups, or a function from a frame like x to a label for each row.

    Only a tree can be saved. This one always splits, on the column that best follows the estimated effect.
    """
    ple = mu1 - mu0
    name = max(x.columns, key=lambda name: abs(np.cov(x[name], ple)[0, 1]) / (x[name].std() or 1))
    return Split(name, round(x[name].quantile(quantile), 3), low=None, high=None)
''',
    ),
    "param": (
        "; mu0, mu1, alpha; subgroup, for one call that returns {number: estimate}",
        '''\
import statsmodels.api as sm


def my_param(y, a, x, alpha, tuning=1.345):
    """Return the effect in these rows: everyone, or one subgroup."""
    fit = sm.RLM(y, sm.add_constant(a), sm.robust.norms.HuberT(tuning)).fit()
    low, high = fit.conf_int(alpha)[1]
    estimate = {"est": fit.params[1], "SE": fit.bse[1], "LCL": low, "UCL": high, "pval": fit.pvalues[1]}
    return estimate | {"estimand": "robust difference"}
''',
    ),
}


def template(step: str) -> str:
    """The text of a Python file that defines `my_<step>`."""
    if step not in _BODIES:
        raise InputError(f'--template: there is no step "{step}".{suggest(step, _BODIES)}')
    more, body = _BODIES[step]
    return f"# Use with: --{step} THIS_FILE.py:my_{step}\n{_COMMON.format(more=more, step=step)}\n{body}"

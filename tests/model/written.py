"""Models written out by hand, for what depends on a model's figures and not on how they were fitted."""

from causaldisc.config.terms import Term
from causaldisc.model.curves import Curve
from causaldisc.model.saved import FORMAT_VERSION, Model, Variable
from tests.support import select

CONFIG = {"objects": [{"name": "Events"}], "targetSelections": [select("Code", "T")]}


def variable(code, role="cause", far=-30, at_least=1, **figures):
    term = Term(object="Events", states={"Code": code}, window=(far, 0), at_least=at_least)
    window = f"in the {-far} days before" if far else "at any time before"
    return Variable(
        id=f"marker: {term.id}" if role == "marker" else term.id,
        label=f"{f'at least {at_least} × ' * (at_least > 1)}Code {code} {window}",
        role=role,
        terms=(term,),
        **{"beta": None if role == "marker" else 0.1, "support": 500, "targets": 100} | figures,
    )


def group(number, codes, far=None):
    return [variable(code, "marker", far, group=number) for code in codes]


def model_of(*variables, **keys):
    names = sorted({f"group {v.group}" for v in variables if v.is_pooled})
    return Model(
        format_version=FORMAT_VERSION,
        name="written",
        config=CONFIG | keys,
        scope={"instances": 5000, "targets": 1000, "non_targets": 9000},
        search={"candidates": 1234, "required_gain": 10},
        final_variable_set=variables,
        adjustment={"curves": [Curve(name=name, knots=(0, 1), log_ratios=(0, 1, 0)) for name in names]},
        sampling={"spacing": 100, "moved": 0},
    )

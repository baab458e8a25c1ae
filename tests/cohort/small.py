"""Tiny databases written out by hand, and a config's rows and terms without a fit."""

import datetime as dt
from contextlib import contextmanager

import polars as pl

from causaldisc.api.job import open_job
from causaldisc.cohort.assemble import assemble
from causaldisc.config.terms import Term
from causaldisc.config.units import DAY
from causaldisc.search.counts import counted
from causaldisc.search.fitting import Fitter
from causaldisc.study.study import open_study
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.spaces import build_spaces
from tests.support import DAY_ZERO, select

TO_LAST_EVENT = {"endOfObservation": "last_event"}
_ZERO = (DAY_ZERO - dt.date(1970, 1, 1)).days


def day(number):
    return None if number is None else DAY_ZERO + dt.timedelta(days=int(number))


def histories(people, columns=None, on_events=None, **keys):
    """A config from texts such as "A0 B10 T20": each person's codes and their days. T is the target."""
    rows = [(who, day(word[1:]), word[0]) for who, text in enumerate(people) for word in text.split()]
    events = pl.DataFrame(rows, ["Id", "Date", "Code"], orient="row").with_columns(
        Lower=pl.col("Code").str.to_lowercase()
    )
    link = {"parent": "People", "foreignKey": "Id", "timeDimension": "Date"}
    objects = [
        {"name": "People", "source": pl.DataFrame({"Id": range(len(people)), **(columns or {})}), "key": "Id"},
        {"name": "Events", "source": events, **link, **(on_events or {})},
    ]
    return {"objects": objects, "targetSelections": [select("Code", "T")], **keys}


class Opened:
    def __init__(self, study):
        self.study, self.cohort = study, assemble(study.design, study.store)
        self.rows = rows = self.cohort.rows
        self.ids = study.records.ids.gather(rows.instance).to_list()
        self.days = (rows.index_time // DAY - (0 if study.database.unit else _ZERO)).tolist()
        pairs = list(zip(self.ids, self.days, strict=True))
        self.targets = [pair for pair, is_target in zip(pairs, rows.is_target, strict=True) if is_target]
        self.others = [pair for pair, is_target in zip(pairs, rows.is_target, strict=True) if not is_target]
        self.removed = {rule.rule: rule.removed for rule in self.cohort.scope.attrition if rule.removed}
        self.warnings = " ".join(study.warnings + self.cohort.warnings)

    def span(self, who):
        """The first and last day of a person's non-target rows."""
        days = [day for other, day in self.others if other == who]
        return (min(days), max(days)) if days else None

    def true_rows(self, term):
        term = term if isinstance(term, Term) else Term.model_validate(term)
        return (
            TermEvaluator(self.study.dictionary, [(term,)]).rows(self.rows.instance, self.rows.index_time)[0].tolist()
        )

    def candidates(self):
        """Each term of the search space, with the number of rows that the search counts for it."""
        spaces, _ = build_spaces(self.study.dictionary, self.study.plans, self.rows)
        rows_of = {}
        for block in counted(self.study.store, spaces, Fitter(self.rows, self.rows.is_target * 0 + 1.0)):
            space = block.space
            for cell in range(len(space.cells)):
                for bit in range(space.aggregation.shape.bits):
                    threshold = space.aggregation.threshold(cell, bit)
                    if threshold == threshold:
                        rows_of[space.term(cell, bit)] = int(block.sums[cell, bit, 1])
        return rows_of


@contextmanager
def opened(config, **options):
    with open_job(config, threads=1, **options) as job:
        yield Opened(open_study(job.config, job.database, job.engine))


def cohort(config, **options):
    with opened(config, **options) as rows_of:
        return rows_of


def candidates(config, **options):
    with opened(config, **options) as rows_of:
        return rows_of.candidates()


def subjects(config, **options):
    """What the terms that hold for some row are about."""
    return {term.subject for term, rows in candidates(config, **options).items() if rows}


def auto(object="Events", **keys):
    return {"independentVariableSets": {"autoSpaceDefinitions": [{"object": object, **keys}]}}


def explicit(*group_by, **keys):
    return {"independentVariableSets": {"variableSpaceDefinitions": [{"groupBy": list(group_by), **keys}]}}

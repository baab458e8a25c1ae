"""Terms that say only that a test was done or a sensor was read, and terms about what it showed."""

from collections.abc import Sequence

import numpy as np

from causaldisc.config.terms import Term
from causaldisc.data.measurements import is_treatment
from causaldisc.variables.cells import CodeDictionary
from causaldisc.variables.plans import Plan, plan_of

_WITH_RESULT = 0.5  # of a code's events, for it to be a test. MEDS keeps tests and other events in one table
_NO_RESULTS = ("COUNT", "COUNTDISTINCT", "SUM", "VALUE", "AGE")  # these are meant to grow with the events, or have none


class Testing:
    """Tests are done on the ill, so that one was done foretells the target and causes nothing."""

    def __init__(self, dictionary: CodeDictionary, plans: Sequence[Plan]) -> None:
        self._dictionary = dictionary
        self._counted = {plan.object for plan in plans if plan.aggregation == "COUNT"}
        self._wide = {(plan.object, plan.value_name) for plan in plans if plan.counts_readings}
        self._known: dict[str, bool] = {}  # by subject

    def _is_test(self, term: Term) -> bool:
        dictionary, long = self._dictionary, self._dictionary.database.measurements(term.object)
        if not term.states:
            return (term.object, term.dimension) in self._wide
        if not long or list(term.states) != [long.name]:
            return False
        plan = plan_of(dictionary.database, term)
        codes, stats = dictionary.codes_of(plan, term), dictionary.store.stats[term.object]
        results = dictionary.with_state(plan).astype(np.float64)
        for column in dictionary.store.requests[term.object].numbers.intersection(long.value):
            results += dictionary.with_number(term.object, plan.column, column)
        results[is_treatment(dictionary.vocabulary(plan).to_series()).to_numpy()] = 0
        return bool(results[codes].sum() > _WITH_RESULT * stats.counts[plan.column][codes].sum())

    def is_done(self, term: Term) -> bool:
        """Whether a term counts tests, whatever they showed."""
        if term.aggregation != "COUNT" or term.selection:
            return False
        if term.subject not in self._known:
            self._known[term.subject] = self._is_test(term)
        return self._known[term.subject]

    def behind(self, term: Term) -> Term | None:
        """For a term about results, the term "any of those tests". None if no count could be chosen in its place."""
        if term.object not in self._counted or term.under_way or term.at_index:
            return None
        anything = term.but(aggregation="COUNT", quantile=None, at_least=1, below=None, negated=False)
        if term.aggregation not in _NO_RESULTS:
            return anything
        long = self._dictionary.database.measurements(term.object)
        if long and long.name in term.states and set(long.value) & set(term.states) and not term.negated:
            test = anything.but(states={long.name: term.states[long.name]}, level=term.level_of(long.name))
            is_searched = (long.name,) in self._dictionary.store.requests[term.object].coded
            return test if is_searched and not self._dictionary.store.stats[term.object].signals else None
        return None

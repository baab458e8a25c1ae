"""The whole search, from index rows and spaces to the variables that stand."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Role, Term
from causaldisc.config.windows import Ruler
from causaldisc.data.values import uniform
from causaldisc.errors import InputError
from causaldisc.search import companions, doubts
from causaldisc.search.adjustment import Sample
from causaldisc.search.evidence import Evidence, counted, detailed
from causaldisc.search.fitting import Key
from causaldisc.search.protective import with_protective
from causaldisc.search.rounds import run_rounds
from causaldisc.search.selection import MOST_CAUSES, Log, Selector, stepped
from causaldisc.search.shortlist import candidates, required_gain, screen
from causaldisc.search.state import Member, State, members_at, unadjusted_state
from causaldisc.search.variants import Variants
from causaldisc.shards import Array
from causaldisc.variables.cells import MISSING, Lexicon
from causaldisc.variables.nuisances import Nuisances
from causaldisc.variables.spaces import Space
from causaldisc.variables.truth import Truth, Variable

MOST_FIXED = 500
_PROBED_ROWS = 80_000
_PROVING_GAIN, _PROVING_TARGETS = 60, 5000
_MOST_ADJUSTMENTS = 3


@dataclass
class Beside:
    """What is said of a cause besides its estimates."""

    related: companions.Scored | None = None
    alternatives: companions.Scored | None = None
    stability: float | None = None


@dataclass
class Discovery:
    lexicon: Lexicon
    nuisances: Nuisances
    cohort: Cohort
    spaces: list[Space]
    log: Log = field(default_factory=Log)
    candidates: int = 0
    required: float = 0.0
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.config, self.store = self.lexicon.design.config, self.lexicon.store
        self._selector: Selector | None = None
        self._variants = Variants(self.store, Ruler(self.config))
        self._keys: dict[Variable, Key] = {}
        self._unmoved: State | None = None
        self.store.engine.progress.stage("Adjusting")
        sample = Sample(self.nuisances, self.cohort.rows)
        given = self._given()
        members = members_at(Truth(self.lexicon, [terms for terms, _ in given]), sample, given)
        self.state = unadjusted_state(sample, members).readjusted(roughly=True)

    def _defaults(self) -> list[Variable]:
        """One for each cell of exhaustiveOneAttributes that has a row."""
        refs, database = self.config.exhaustive_one_attributes, self.lexicon.database
        if not refs:
            return [()]
        columns = [
            self.store.records.states(database.require(ref, "exhaustiveOneAttributes", plain=True)) for ref in refs
        ]
        frame = pl.DataFrame({str(k): column.fill_null(MISSING) for k, column in enumerate(columns)})
        cells = frame[self.cohort.rows.instance].unique().sort(pl.all()).head(MOST_FIXED + 1).rows()
        return [
            tuple(
                Term(
                    object=ref.object,
                    states={ref.dimension: state},
                    aggregation="VALUE",
                    dimension=ref.dimension,
                    level=ref.attribute,
                )
                for ref, state in zip(refs, cell, strict=True)
            )
            for cell in cells
        ]

    def _given(self) -> list[tuple[Variable, Role]]:
        """The variables that no search decides on."""
        given: dict[Variable, Role] = dict.fromkeys(self._defaults(), "default")
        for space in (space for space in self.spaces if not space.prunable):
            table, windows = space.recipe.thresholds, len(space.windows)
            for cell, bit in np.ndindex(min(len(space.cells), MOST_FIXED + 1), space.recipe.shape.bits):
                if not np.isnan(table[cell % len(table), bit // windows]):
                    given.setdefault((space.term(cell, bit),), "adjustment")
        if len(given) > MOST_FIXED:
            raise InputError(
                f"exhaustiveOneAttributes and allowedToPrune force more than the limit of {MOST_FIXED} variables into "
                "the model. Use fewer states, thresholds or windows."
            )
        for variable in self.config.final_variable_set or ():
            if variable.terms and variable.role not in ("default", "reported"):
                given.setdefault(variable.terms, variable.role)
        return list(given.items())

    def _holding(self, evidence: Evidence, keys: list[Key]) -> State:
        chosen = [Member(evidence.terms(key), "cause", evidence.rows(key)) for key in keys]
        self._keys = {member.terms: key for member, key in zip(chosen, keys, strict=True)}
        return self.state.holding([*(member for member in self.state.members if member.role != "cause"), *chosen])

    @property
    def _fixed(self) -> list[Array]:
        return [member.rows for member in self.state.additive if member.role != "cause"]

    def _screen(self) -> tuple[Evidence, list[Key]]:
        """Counts all candidates, and then the shortlist in detail. Gives that, and a rough model."""
        progress, fitter = self.store.engine.progress, self.state.fitter
        progress.stage("Counting candidates")
        blocks = counted(self.store, [space for space in self.spaces if space.prunable], fitter)
        self.candidates = candidates(blocks)
        self.required = required_gain(self.config, self.candidates)
        progress.stage("Screening")
        selector = Selector(
            Evidence(fitter, blocks, self.store.engine.beside), self._fixed, self.config, self.required, self.log
        )
        rough, sources = screen(selector, self.nuisances.has_few_states)
        spaces, keys = selector.evidence.shortlisted(sources), selector.chosen(rough)
        del selector, blocks, rough
        progress.stage("Counting the shortlist")
        return Evidence(fitter, detailed(self.store, spaces, fitter), self.store.engine.beside), keys

    def _select(self, evidence: Evidence, keys: list[Key]) -> tuple[Selector, list[Key]]:
        """Runs the rounds under the state's adjustment, and puts the outcome in the state."""
        if self.state.fitter is not evidence.fitter:
            evidence = evidence.reweighted(self.state.fitter, self.store.engine.beside)
        selector = Selector(evidence, self._fixed, self.config, self.required, self.log)
        selector.widen = self._variants.add
        keys = selector.chosen(run_rounds(selector, selector.restart(keys)))
        self.state = self._holding(evidence, keys)
        return selector, keys

    def _with_fine_thresholds(self, evidence: Evidence, keys: list[Key]) -> list[Key]:
        """Settles the thresholds on the instances' numbers first. Codes would otherwise make up for a coarse one."""
        steps = [key for key in keys if stepped(evidence.terms(key))]
        others = [key for key in keys if key not in steps]
        if not steps or not self.config.leave_one_out_search:
            return keys
        config = self.config.but(generate_interactions=False)
        selector = Selector(evidence, [*self._fixed, *map(evidence.rows, others)], config, self.required, self.log)
        selector.widen = self._variants.add
        return others + selector.chosen(selector.swap(selector.fit(steps)))

    def search(self) -> None:
        evidence, keys = self._screen()
        self.store.engine.progress.stage("Selecting")
        keys = self._with_fine_thresholds(evidence, keys)
        self.state, has_few_states = self._holding(evidence, keys), self.nuisances.has_few_states
        if has_few_states:
            # Activity is then largely the causes themselves. They are sought without it, and tested beside it.
            self.state = replace(self.state, adjusted=self.state.sample.without_activity(self.state.adjusted))
            selector, keys = self._select(evidence, [])
            evidence = selector.evidence
        for _ in range(_MOST_ADJUSTMENTS):
            # An adjustment fitted without the causes takes part of their effect, so each is refitted with the other.
            if has_few_states:
                self.state = doubts.without_activity_effects(self.state, self.required, self.log)
            self.state = self.state.readjusted() if keys or self.state.adjusted.is_rough else self.state
            before = [self._keys[member.terms] for member in self.state.having("cause")]
            selector, keys = self._select(evidence, before)
            evidence, protective = selector.evidence, self.state.having("protective")
            if self.config.find_protective:
                # Rows fall short of a model that lacks a cause, so these are sought only beside all the causes.
                self.state = self.state if keys == before else self.state.readjusted()
                self.state = with_protective(evidence, self.state, self.required, self.log)
            is_same = {atom.source for key in keys for atom in key} == {atom.source for key in before for atom in key}
            if is_same and protective == self.state.having("protective"):
                break
        self._selector = selector
        if len(keys) >= MOST_CAUSES:
            self.warnings.append(f"The search stopped at the limit of {MOST_CAUSES} causes. Raise significance.")
        self._doubt()

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.lexicon, [member.terms for member in self.state.members])

    def _probe(self, moved: float, share: float = 1) -> State | None:
        """The model on fewer moments of a share of the instances. None or all of the moments lie on events."""
        risk = self.cohort.risk
        assert risk
        if share < 1:
            is_in = uniform(risk.keys, self.config.seed ^ 6) < share
            instance, time, start = (values[is_in[risk.targets[0]]] for values in risk.targets)
            spans = risk.spans.take(np.flatnonzero(is_in[risk.spans.instance]))
            risk = replace(risk, spans=spans, targets=(instance, time, start))
        if not len(risk.targets[0]) or (rows := risk.rows(risk.spacing(_PROBED_ROWS * share), moved)).target.all():
            return None
        return self.state.moved_to(Sample(self.nuisances, rows, self.state.sample.curves), self.truth)

    def _doubt(self) -> None:
        state, config = self.state, self.config
        if self.cohort.sampling and (state.having("cause") or state.having("protective")):
            self.store.engine.progress.stage("Checking the causes")
            # Strong causes prove themselves on a part of the instances. Only a failure there is tried on all.
            weakest = min((state.fit.gain(state.additive.index(member)) for member in state.having("cause")), default=0)
            part = max(_PROVING_GAIN / max(weakest, 1), _PROVING_TARGETS / len(state.fit.targets))
            for share in [part, 1] if part < 0.6 and not state.having("protective") else [1]:
                unmoved, moved = self._probe(0, 1 if config.estimate_risk else share), self._probe(1, share)
                probes = [probe for probe in (unmoved, moved) if probe]
                if share == 1 or all(doubts.holds(probe, self.truth) for probe in probes):
                    break
            if share == 1:
                self.state, probes = doubts.without_timing(state, probes, self.truth, self.log)
            self._unmoved = probes[0] if unmoved else None
        self.state = doubts.without_weak(self.state, config, self.required, bool(self.cohort.risk), self.log)

    def unmoved(self) -> State | None:
        """The final model on moments drawn evenly from the time at risk."""
        if self._unmoved is None:
            return self._probe(0)
        wanted = [member.terms for member in self.state.members]
        known = {member.terms: member for member in self._unmoved.members}
        return self._unmoved.holding([known[terms] for terms in wanted])

    def beside(self) -> dict[Variable, Beside]:
        config, selector, engine = self.config, self._selector, self.store.engine
        causes = self.state.having("cause")
        found = {member.terms: Beside() for member in causes}
        if selector is None:
            return found
        keys = [self._key(member.terms) for member in causes]
        for member, key in zip(causes, keys, strict=True):
            if config.compute_related_factors:
                found[member.terms].related = companions.related(selector.evidence, member.terms, member.rows)
            if config.compute_all_alternatives:
                engine.progress.stage("Finding alternatives")
                found[member.terms].alternatives = companions.alternatives(selector, keys, key)
        if config.stability_resamples and causes:
            engine.progress.stage("Resampling")
            shares = companions.stability(
                selector, self._fixed, list(found), self.store.records.instances.index.keys, engine
            )
            for beside, share in zip(found.values(), shares, strict=True):
                beside.stability = share
        return found

    def _key(self, terms: Variable) -> Key:
        """Also of a variable that has lost a term since it was chosen."""
        assert self._selector
        atoms = {self._selector.evidence.term(atom): atom for key in self._keys.values() for atom in key}
        return tuple(sorted(atoms[term] for term in terms))

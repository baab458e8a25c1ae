"""A section for each analysis that lies beside the model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import orjson
import polars as pl

from causaldisc.graphs.result import Graph
from causaldisc.model.masking import is_small
from causaldisc.output.findings import MEASURES, titled
from causaldisc.output.graph_nodes import Titles, nodes_of
from causaldisc.output.report.fit import fit_block
from causaldisc.output.report.markup import Html, note, picture, section, table, tag
from causaldisc.output.report.neighbours import Neighbour
from causaldisc.output.report.network import graph_parts
from causaldisc.output.wording import HIDDEN, count, masked_text, number, total

_MOST_ROWS = 30
Parts = Iterator[Html]


def _frame(content: bytes, numbers: tuple[str, ...]) -> pl.DataFrame:
    frame = pl.read_csv(content, infer_schema=False)
    # The apostrophe that guards a spreadsheet is no part of the text.
    frame = frame.with_columns(pl.all().str.replace(r"^'([=+\-@])", "$1"))
    return frame.with_columns(pl.col(name).cast(pl.Float64) for name in numbers)


def _listing(frame: pl.DataFrame, columns: Mapping[str, str], texts: int, file: str) -> Parts:
    """`columns` gives the heading of each column to show, where the frame has it."""
    shown = [name for name in columns if name in frame.columns]
    rows = [[number(cell) for cell in row] for row in frame.select(shown).head(_MOST_ROWS).iter_rows()]
    yield table([columns[name] for name in shown], rows, texts) if rows else tag("p", "None was found.")
    if len(frame) > _MOST_ROWS:
        yield note(f"The first {_MOST_ROWS} of the {len(frame):,} rows in {file}.")


def _replication_row(row: dict[str, Any]) -> dict[str, Any]:
    """A validation.json of the first release has neither numbers nor measures."""
    numbered = f"{row['finding']}. " if "finding" in row else ""
    measure = MEASURES.get(row.get("measure", ""), "beta or rate ratio")
    return row | {"label": numbered + titled(row["label"], row["role"]), "measure": measure}


def _validate(found: Neighbour, least: int) -> Parts:
    figures = orjson.loads(found.files["validation.json"])
    targets = total(None) if figures["targets"] is None else count(figures["targets"], least)
    how = (
        f"The whole search was repeated in {figures['folds']} folds, and tested each time on the instances left out"
        if figures["folds"]
        else "The saved model was tested on the data given to validate"
    )
    yield tag("p", f"{how}: {targets} targets in all.")
    for warning in found.facts.get("warnings", ()):
        yield tag("p", tag("strong", masked_text(warning, least)))
    if figures["causes"]:
        columns = {"label": "Finding", "replicates": "Replicates", "measure": "Measure", "saved": "As saved"}
        columns |= {"estimate": "When tested", "low": "95% from", "high": "to", "foldsChosen": "Folds that chose it"}
        yield from _listing(pl.DataFrame(list(map(_replication_row, figures["causes"]))), columns, 1, "validation.csv")
    yield fit_block(figures, least)


def _graph(found: Neighbour, _: int) -> Parts:
    tables = {name: _frame(found.files[name], ()) for name in ("nodes.csv", "hidden.csv") if name in found.files}
    edges = _frame(found.files["edges.csv"], ("strength",))
    edges = edges.with_columns(pl.col(name).is_in(["true", "1"]) for name in ("directed", "linked") if name in edges)
    about = nodes_of(tables["nodes.csv"]) if "nodes.csv" in tables else {}
    graph = Graph((), edges, found.facts.get("target"), about=about, hidden=tables.get("hidden.csv"))
    yield from graph_parts(graph, found.files, is_open=False)
    edges = Titles(about).put_in(edges).sort(pl.col("strength").abs(), descending=True, nulls_last=True)
    columns = {"cause": "Cause", "effect": "Effect", "directed": "Directed", "window": "Window", "strength": "Strength"}
    yield tag("details", tag("summary", "The edges, strongest first"), *_listing(edges, columns, 2, "edges.csv"))


def _subgroups(found: Neighbour, least: int) -> Parts:
    estimates = ("est", "LCL", "UCL", "pval")
    frame = _frame(found.files["subgroups.csv"], ("N", *estimates))
    rows = [
        {**row, "N": HIDDEN if row["N"] is None else count(row["N"], least)}
        | {name: HIDDEN if is_small(least, row["N"] or 0) else number(row[name]) for name in estimates}
        for row in frame.iter_rows(named=True)
    ]
    yield tag("p", f"The effect of {found.facts.get('treatment')} on {found.facts.get('outcome')}, by group.")
    columns = {"rule": "Group", "estimand": "Measure", "N": "Size", "est": "Estimate", "LCL": "From", "UCL": "to"}
    yield from _listing(pl.DataFrame(rows), columns | {"pval": "p-value"}, 2, "subgroups.csv")
    if not is_small(least, *frame["N"].drop_nulls()):  # the drawings give each group's size
        for name, words in (("forest.svg", "The effect in each group"), ("tree.svg", "How the groups are defined")):
            if name in found.files:
                yield picture(found.files[name], words)


def _interactions(found: Neighbour, _: int) -> Parts:
    yield tag("p", f"The pairs of columns whose product follows {found.facts.get('target')} most closely.")
    columns = {"variable1": "Column", "variable2": "With", "strength": "Strength", "pval": "p-value"}
    yield from _listing(_frame(found.files["interactions.csv"], ("strength", "pval")), columns, 2, "interactions.csv")


def _explore(found: Neighbour, _: int) -> Parts:
    if found.facts.get("isOfOneInstance"):
        yield tag("p", "The what-if predictions in explore.csv are of one instance, and so are not shown here.")
        return
    yield tag("p", f"The prediction is {found.facts.get('meaning')}. Features that are not shown are held fixed.")
    if "explore.svg" in found.files:
        yield picture(found.files["explore.svg"], "Predictions as features vary")
    names = {name: name for name in (*found.facts.get("varied", ()), "prediction")}
    listing = _listing(_frame(found.files["explore.csv"], ("prediction",)), names, 0, "explore.csv")
    yield tag("details", tag("summary", "The predictions"), *listing)


_SECTIONS: dict[str, tuple[str, Callable[[Neighbour, int], Parts]]] = {
    "validate": ("Validation", _validate),
    "graph": ("Causal graph", _graph),
    "subgroups": ("Who responds to the treatment", _subgroups),
    "interactions": ("Interactions", _interactions),
    "explore": ("What if", _explore),
}


def analysis_sections(found: Mapping[str, Neighbour], least: int) -> Parts:
    for command, neighbour in found.items():
        title, parts = _SECTIONS[command]
        day = str(neighbour.facts.get("started", ""))[:10]
        yield section(command, title, *parts(neighbour, least), note(f"From causaldisc {command}, run on {day}."))

"""What the layouts share."""

from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.config.settings import Config
from causaldisc.data.sources import Source
from causaldisc.scaffold.draft import Noted
from causaldisc.scaffold.tables import Table


def table_at(name: str, paths: list[Path], /, **options: Any) -> Table:
    """These files or folders as one table. `options` are further keys of its source."""
    settings = {"source": str(paths[0]) if len(paths) == 1 else list(map(str, paths)), **options}
    return Table(name, settings, Source(Sourced.model_validate(settings), Path(), name))


def adjusted_for_sex(sex: dict[str, str]) -> dict[str, Any]:
    """The key that adds this column to the usual adjustment."""
    usual = Config.model_fields["adjust_for"].default
    return {"adjustFor": Noted([*usual, sex], "Otherwise a drug of one sex would pass for a cause of its diseases.")}


def holds(table: Table, column: str, test: pl.Expr) -> bool:
    """Whether any value of a column passes a test of `pl.first()`. A sorted table's first rows would not tell."""
    for part in table.source.filled:
        with part.reading():
            if not part.select([column], is_sample=True).filter(test).head(1).collect(engine="streaming").is_empty():
                return True
    return False

"""The columns that an inclusionPattern or exclusionPattern names."""

import re
from collections.abc import Sequence

import polars as pl

from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.runtime.errors import InputError, suggest


def matching_columns(columns: list[str], patterns: Sequence[str], place: str) -> list[str]:
    """The columns that a pattern names, or matches whole as a regular expression."""
    names, matched = pl.Series(columns, dtype=pl.String), []
    for pattern in patterns:
        of_pattern = [pattern] if pattern in columns else []
        if re.escape(pattern) != pattern:
            try:
                of_pattern += names.filter(names.str.contains(f"^(?:{pattern})$")).to_list()
            except pl.exceptions.PolarsError:
                if not of_pattern:
                    raise InputError(f'{place}: "{pattern}" is neither a column nor a regular expression.') from None
        matched += of_pattern
    return list(dict.fromkeys(matched))


def unmatched_patterns(columns: list[str], patterns: Sequence[str], place: str) -> list[str]:
    """A message for each pattern that matches no column."""
    idle = (pattern for pattern in patterns if not matching_columns(columns, [pattern], place))
    return [f'{place}: "{pattern}" matches no column.' + suggest(pattern, columns) for pattern in idle]


def idle_exclusions(config: Config, database: Database) -> list[str]:
    """Warnings of patterns that exclude nothing: a misspelt one lets in the column that it was to keep out."""
    return [
        warning
        for k, item in enumerate(config.independent_variable_sets)
        for j, space in enumerate(item.auto_space_definitions)
        for warning in unmatched_patterns(
            database.columns(space.object),
            space.exclusion_pattern,
            f"independentVariableSets[{k}].autoSpaceDefinitions[{j}].exclusionPattern",
        )
    ]

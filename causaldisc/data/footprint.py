"""What the data will take in memory, reckoned from its size before it is held. The figures are measured peaks."""

import numpy as np

from causaldisc.data.database import Database
from causaldisc.data.records import Records
from causaldisc.runtime.arrays import Counts
from causaldisc.runtime.memory import LIBRARY_BYTES, MemoryLimit

_INSTANCE_BYTES = 240  # its key, its times and its index rows
_NUMBER_BYTES, _STATE_BYTES = 32, 20  # an instance's value in a searched column: as read, as an event, and as a term
_TEXT_BYTES = 16  # a cell of a CSV file, all of whose columns are read as text
_TYPED_BYTES = 8
_SORTING_BYTES = 24  # an event of the shard that is being sorted


def _rows_and_text_bytes(database: Database) -> tuple[int, int]:
    """The rows of the instances' table, and what each takes as text."""
    source = database.source(database.model)
    return sum(source.sizes), _TEXT_BYTES * len(source.schema) * (source.is_text and len(source.parts) == 1)


def require_room_for_instances(records: Records, n_numbers: int, n_states: int, limit: MemoryLimit) -> None:
    """Refuses instances that cannot fit, with so many searched columns of numbers and of states."""
    database = records.database
    has_table = database.objects[database.model].source is not None
    rows, text = _rows_and_text_bytes(database) if has_table else (len(records), 0)
    each = _INSTANCE_BYTES + text + _NUMBER_BYTES * n_numbers + _STATE_BYTES * n_states
    limit.require(LIBRARY_BYTES + rows * each, f"{rows:,} instances and their columns", "read fewer of either")


def require_room_for_table(database: Database, limit: MemoryLimit) -> None:
    """Refuses a flat table that cannot be held whole."""
    (rows, text), width = _rows_and_text_bytes(database), len(database.columns(database.model))
    needed = LIBRARY_BYTES + rows * (text + _TYPED_BYTES * width)
    limit.require(needed, f"{rows:,} rows of {width:,} columns", "read fewer of either")


def require_room_for_sorting(name: str, sizes: list[Counts], limit: MemoryLimit) -> None:
    """Refuses an object whose largest shard cannot be sorted. sizes: for each piece, (n_shards,) events."""
    most = int(np.max(sum(sizes)))
    what = f"the {most:,} events of {name} that belong to a few instances, and are sorted together,"
    limit.require_more(_SORTING_BYTES * most, what, "leave out the instance with the most")

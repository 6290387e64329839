"""Reading Parquet."""

import math
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

from scorewire.errors import InvalidFile, InvalidValue, describe
from scorewire.tables.records import MAX_ROW, MAX_VALUES, Record, Table, too_long

_MAX_ROWS = 10_000_000
_MAX_ROW_GROUP = 1_000_000_000
_BATCH_LENGTH = 100
_BINARY = InvalidValue("is binary; save the column as text")


def read_parquet(file: IO[bytes]) -> Table:
    try:
        import pyarrow.parquet  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise InvalidFile("to read Parquet, run pip install 'scorewire[parquet]'") from None

    def records() -> Iterator[Record]:
        number = 0
        try:
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=MAX_ROW)
            _check_size(parquet.metadata)
            headers = tuple(parquet.schema_arrow.names)
            for batch in parquet.iter_batches(_BATCH_LENGTH, use_threads=False):
                for at in range(len(batch) if batch.nbytes > MAX_ROW else 0):
                    if batch.slice(at, 1).nbytes > MAX_ROW:
                        raise too_long(f"row {number + at + 1}")
                for cells in zip(*map(_cells, batch.columns), strict=True):
                    yield Record(number := number + 1, headers, cells)
        except InvalidFile:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = describe(error)[:200]
            raise InvalidFile(f"this Parquet file is damaged ({cause}); save it again") from None

    return Table(records(), unit="row", typed=True)


def _check_size(metadata: Any) -> None:
    """A small file can stand for any amount of repeated data."""
    if metadata.num_rows > _MAX_ROWS:
        raise InvalidFile(f"a Parquet file may have {_MAX_ROWS:,} rows; split it")
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values = sum(group.column(at).num_values for at in range(group.num_columns))
        if group.total_byte_size > _MAX_ROW_GROUP or values > MAX_VALUES * max(group.num_rows, 1):
            raise InvalidFile(
                f"a Parquet row group may unpack to 1 GB, and to {MAX_VALUES:,} values a row; "
                "write smaller groups, or leave out the large columns"
            )


def _cells(column: Any) -> list[Any]:
    if str(column.type) == "float":  # by way of text, or 0.1 would widen to 0.10000000149
        column = column.cast("string").cast("double")
    elif str(column.type).startswith("timestamp[ns"):
        from pyarrow import timestamp

        column = column.cast(timestamp("us", column.type.tz), safe=False)
    return list(map(_as_json, column.to_pylist()))


def _as_json(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return _BINARY
    return value.isoformat() if isinstance(value, date) else str(value)

"""Turns the Parquet table on standard input into a WebDataset shard on standard output.

Hugging Face embeds a file as a column of {bytes, path}. Each row becomes one sample, with those
files and a JSON file of the other columns. The exit status is 2 if the table is at fault.
"""

import io
import json
import sys
import tarfile
from pathlib import PurePosixPath
from typing import Any

try:
    import pyarrow
    import pyarrow.parquet
except ImportError:
    sys.exit(
        "it lacks pyarrow; install that with pip, or set FLOWRUN_PYTHON to a Python that has it"
    )


def holds_files(field: pyarrow.Field) -> bool:
    return bool(pyarrow.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0)


def members_of(row: dict[str, Any], columns: list[str], number: int) -> dict[str, bytes]:
    files = {column: row.pop(column) or {} for column in columns}
    names = {column: PurePosixPath(file.get("path") or "") for column, file in files.items()}
    # In a shard, the first dot ends a sample's name.
    key = names[columns[0]].stem.replace(".", "_") or f"{number:06}"
    members = {}
    for column, file in files.items():
        role = f".{column}" if len(columns) > 1 else ""
        members[key + role + (names[column].suffix or ".wav")] = file.get("bytes") or b""
    if row:
        members[key + ".json"] = json.dumps(row, ensure_ascii=False, default=str).encode()
    return members


def convert(table: pyarrow.parquet.ParquetFile) -> None:
    columns = [field.name for field in table.schema_arrow if holds_files(field)]
    if not columns:
        raise ValueError(f"none of its columns embeds files: {', '.join(table.schema_arrow.names)}")
    rows = (row for batch in table.iter_batches(batch_size=16) for row in batch.to_pylist())
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as shard:
        for number, row in enumerate(rows):
            for name, content in members_of(row, columns, number).items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    try:
        convert(pyarrow.parquet.ParquetFile("/dev/stdin"))
    except (ValueError, OSError) as error:
        print(f"cannot read it as Parquet: {error}", file=sys.stderr)
        # Arrow's own errors have no number, unlike a full disk.
        sys.exit(1 if getattr(error, "errno", None) else 2)

"""Sizes well above real use. Larger input is refused before it can fill the memory."""

import zipfile
from pathlib import Path

TABLE_BYTES = 256 * 2**20  # on disk, and unzipped
TABLE_LINES = 2_000_000
TABLE_CELLS = 50_000_000
WORKBOOK_CELLS = 10_000_000  # with the empty ones above and to the left of any value
ARRAY_VALUES = 4_000_000_000


def unzipped_size(path: Path) -> int:
    """As the archive declares it, which readers enforce. For any other file, its own size."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())

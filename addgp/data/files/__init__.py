"""A table in a file, as people save it, to a typed frame. Messages name the command line's flags."""

from addgp.data.files.options import ReadOptions
from addgp.data.files.table import FileTable, find_column

__all__ = ["FileTable", "ReadOptions", "find_column"]

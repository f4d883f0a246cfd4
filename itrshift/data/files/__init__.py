"""Tables in the files that people have: CSV, Excel, Parquet, SAS, Stata and SPSS."""

from itrshift.data.files.reading import open_table, read_table
from itrshift.data.files.table import ReadOptions

__all__ = ["ReadOptions", "open_table", "read_table"]

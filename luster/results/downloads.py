"""The results as files for a paper."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from feedback_db.formats import sheets
from luster.results.plots import PLOTS
from luster.results.report import Report
from luster.results.tables import TABLES, Table, filled_tables
from luster.types import LusterError

TABLE_SUFFIXES, PLOT_SUFFIXES = (".csv", ".tex"), (".pdf", ".svg", ".png")
ARCHIVE = "results.zip"


def write_file(report: Report, name: str, path: Path) -> None:
    """`name` is that of the archive, or a table's or a plot's with a suffix."""
    stem, suffix = Path(name).stem, Path(name).suffix
    if name == ARCHIVE:
        with TemporaryDirectory() as folder, ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for file in write_all(report, Path(folder)):
                archive.write(file, file.name)
    elif stem in TABLES and suffix in TABLE_SUFFIXES and (table := TABLES[stem](report)).figures:
        _write_table(table, path)
    elif stem in PLOTS and suffix in PLOT_SUFFIXES and (figure := PLOTS[stem](report)):
        figure.savefig(path, dpi=200)
    else:
        raise LusterError(f"These results have no {name}.")


def write_all(report: Report, folder: Path) -> list[Path]:
    """Every table as CSV and LaTeX, every plot as PDF and SVG, and all the figures as JSON."""
    tables, written = filled_tables(report), [folder / "results.json"]
    about = asdict(report.evidence.scope) | {"summary": report.summary, "remarks": list(report.remarks())}
    figures = {name: table.figures for name, table in tables.items()}
    written[0].write_text(json.dumps(about | {"flags": report.flags} | figures, indent=1), "utf-8")
    for name, table in tables.items():
        for suffix in TABLE_SUFFIXES:
            written.append(folder / f"{name}{suffix}")
            _write_table(table, written[-1])
    for name, plot in PLOTS.items():
        if figure := plot(report):
            for suffix in (".pdf", ".svg"):
                written.append(folder / f"{name}{suffix}")
                figure.savefig(written[-1])
    return written


def _write_table(table: Table, path: Path) -> None:
    if path.suffix == ".tex":
        # After a row's \\, LaTeX would take a name's opening bracket or star for an argument.
        text = table.laid_out("latex_booktabs").replace("\\\\\n ", "\\\\\\relax\n ")
        path.write_text(f"% {table.title}\n{text}\n", "utf-8")
        return
    with path.open("w", encoding=sheets.ENCODING, newline="") as file:
        sheets.write_csv(file, list(table.figures[0]), (row.values() for row in table.figures))

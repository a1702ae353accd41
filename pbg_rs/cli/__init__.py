"""The `pbg-rs` command. It only parses and prints; the work is imported late, to start fast."""

import io
import logging
import sys

import typer

from pbg_rs.cli.answering import predict, score, similar
from pbg_rs.cli.demo import demo
from pbg_rs.cli.evaluating import classify, evaluate
from pbg_rs.cli.explaining import explain
from pbg_rs.cli.exporting import export, index
from pbg_rs.cli.importing import import_edges
from pbg_rs.cli.reporting import report
from pbg_rs.cli.running import info, launch
from pbg_rs.cli.spreading import SpreadingCommand
from pbg_rs.cli.tuning import tune
from pbg_rs.collector import relax_collector
from pbg_rs.errors import UserError

app = typer.Typer(
    help="Import graphs for PyTorch-BigGraph, and use the checkpoints that it trains.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command("import", cls=SpreadingCommand)(import_edges)
app.command(cls=SpreadingCommand)(launch)
app.command(cls=SpreadingCommand)(info)
app.command(cls=SpreadingCommand)(tune)
app.command("eval")(evaluate)
app.command()(classify)
app.command()(report)
app.command()(predict)
app.command()(score)
app.command()(similar)
app.command()(explain)
app.command()(export)
app.command()(index)


@app.callback()
def _log_to_stderr() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pbg_rs").setLevel(logging.INFO)


def main() -> None:
    relax_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot show
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: There is not enough memory. {error}".rstrip())

"""Thin commands over `milbench.api`. Everything heavy is imported when a command runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import milbench
from milbench.cli.init_command import init
from milbench.cli.model_commands import add_model_commands
from milbench.errors import InputError
from milbench.interrupts import terminate_as_interrupt

app = Typer(
    help="Compare multiple-instance learning methods on whole-slide-image features.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

File = Annotated[Path, Argument(help="The benchmark file.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="The data folder, in place of data.root.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, as in train.epochs=6.")]
Download = Annotated[bool, Option("--download", help="Fetch the public data that the benchmark lacks.")]
TrackingUri = Annotated[str | None, Option(metavar="URI", help="An MLflow store, in place of mlflow.db.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="A file that registers aggregators.")]


@contextmanager
def exit_status() -> Iterator[None]:
    try:
        with terminate_as_interrupt():
            yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise Exit(2) from None
    except OSError as error:  # a full disk, a read-only folder
        print(f"Error: {error}. Finished trials and earlier results are kept.", file=sys.stderr)
        raise Exit(1) from None
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept, and the same command continues from it.", file=sys.stderr)
        raise Exit(130) from None


@app.command()
def run(
    file: File,
    data: Data = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The output folder. [default: results/<name>]")] = None,
    only: Annotated[str, Option(metavar="A,B", help="Only these of the file's aggregators.")] = "",
    overrides: Set = None,
    download: Download = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the trials, and train nothing.")] = False,
    no_ray: Annotated[bool, Option("--no-ray", help="Train in this process, one trial at a time.")] = False,
    address: Annotated[str | None, Option(metavar="ADDR", help="A Ray cluster to train on: host:port or auto.")] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Check a benchmark, train what is missing, and write its tables."""
    with exit_status():
        results = milbench.run(
            file,
            data=data,
            out=out,
            only=only,
            overrides=overrides or (),
            download=download,
            dry_run=dry_run,
            ray=not no_ray,
            address=address,
            tracking_uri=tracking_uri,
        )
        if not dry_run:
            from milbench.cli.display import show_results

            raise Exit(show_results(results))


@app.command()
def check(file: File, data: Data = None, overrides: Set = None, download: Download = False) -> None:
    """Check a benchmark's data, splits and settings, and summarise them."""
    with exit_status():
        milbench.check(file, data=data, overrides=overrides or (), download=download)
        print("No problems found.")


app.command()(exit_status()(init))


@app.command()
def report(
    runs: Annotated[list[str] | None, Argument(help="Runs' output folders, or benchmarks in the MLflow store.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where a joint table goes. [default: results]")] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write a run's tables again, or lay several runs side by side. It trains nothing."""
    with exit_status():
        from milbench.cli.display import show_results

        raise Exit(show_results(milbench.report(*runs or (), tracking_uri=tracking_uri, out=out)))


add_model_commands(app, exit_status)


@app.command("list")
def list_aggregators(plugins: Plugins = None) -> None:
    """Show the aggregators, with their papers, sizes and settings."""
    with exit_status():
        from milbench.cli.display import show_aggregators

        show_aggregators(milbench.aggregators(plugins or ()))


@app.command()
def verify(name: Annotated[str, Argument(help="The aggregator.")], plugins: Plugins = None) -> None:
    """Check that an aggregator keeps the contract, and that it can learn."""
    with exit_status():
        findings = milbench.verify(name, plugins or ())
        for check, verdict, detail in findings:
            print(f"{verdict:8}{check}" + f": {detail}" * bool(detail))
        raise Exit(int(any(finding.verdict == "FAILED" for finding in findings)))


@app.command()
def clean(folders: Annotated[list[Path] | None, Argument(help="Runs' output folders.")] = None) -> None:
    """Remove the caches, and the temporary files and checkpoints of killed runs."""
    with exit_status():
        print("\n".join(f"Removed {path}" for path in milbench.clean(folders or ())) or "Nothing to remove.")

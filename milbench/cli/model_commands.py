"""The commands that use a run's trained models. Their parameters are those of the Python functions."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

import milbench

Folder = Annotated[Path, Argument(metavar="DIR", help="A run's output folder.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="The encoder, if the run has several.")]
Fold = Annotated[int | None, Option(metavar="N", help="Only this fold's models.")]
Seed = Annotated[int | None, Option(metavar="N", help="Only this seed's models.")]
Draw = Annotated[int | None, Option(metavar="N", help="Only this few-shot draw's models.")]
Patients = Annotated[
    str | None, Option(metavar="FILE", help="A table of slide_id and patient, or `none` for one slide per patient.")
]
OwnIds = Annotated[bool, Option("--own-ids", help="Ids that the run also has mean other slides and people.")]
Plugin = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="In place of the run's plugins.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the models run.")]


def _file(purpose: str) -> Any:
    return Option(metavar="FILE", help=purpose)


def add_model_commands(app: Typer, exit_status: Callable[[], AbstractContextManager[None]]) -> None:
    def call(verb: str, context: Context, outputs: list[Path | None]) -> None:
        with exit_status():
            getattr(milbench, verb)(**{name: value for name, value in context.params.items() if value is not None})
        print("\n".join(f"Wrote {path}" for path in outputs if path))

    @app.command()
    def predict(
        context: Context,
        folder: Folder,
        aggregator: Annotated[str, Option(metavar="NAME", help="A row of the run's table.")],
        features: Annotated[Path, Option(metavar="DIR", help="The slides' features, from the run's encoder.")],
        out: Annotated[Path, _file("The predictions, as .csv.")],
        embeddings: Annotated[Path | None, _file("Also each model's slide embeddings, as .h5.")] = None,
        patients: Patients = None,
        own_ids: OwnIds = False,
        skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out what cannot be read, with a warning.")] = False,
        encoder: Encoder = None,
        fold: Fold = None,
        seed: Seed = None,
        draw: Draw = None,
        plugins: Plugin = None,
        device: Device = "auto",
        threads: Annotated[
            int | None, Option(metavar="N", help="CPU threads. [default: by bag size; one model: the run's]")
        ] = None,
    ) -> None:
        """Score new slides with the ensemble of a run's folds and seeds."""
        call("predict", context, [out, embeddings])

    @app.command()
    def heatmap(
        context: Context,
        folder: Folder,
        aggregator: Annotated[str, Option(metavar="A,B", help="A row of the run's table, or several side by side.")],
        slide: Annotated[str, Option(metavar="ID", help="The slide.")],
        out: Annotated[Path, _file("The figure, as .png, .pdf or .svg.")],
        image: Annotated[Path | None, _file("The slide file, for an overlay and example patches.")] = None,
        csv: Annotated[Path | None, _file("Also the raw scores, as .csv.")] = None,
        geojson: Annotated[Path | None, _file("Also tiles for QuPath, as .geojson.")] = None,
        show: Annotated[str, Option(metavar="all|scores|clusters", help="Which maps to draw.")] = "all",
        ranks: Annotated[bool, Option("--ranks", help="Colour by percentile, not by raw score.")] = False,
        patch_size: Annotated[float | None, Option(metavar="SIDE", help="In the unit of the coordinates.")] = None,
        mpp: Annotated[float | None, Option(metavar="MICRONS", help="Per level-0 pixel of the slide.")] = None,
        encoder: Encoder = None,
        fold: Fold = None,
        seed: Seed = None,
        draw: Draw = None,
        cohort: Annotated[str | None, Option(metavar="NAME", help="The external cohort that has the slide.")] = None,
        data: Annotated[Path | None, Option(metavar="DIR", help="The run's data folder, if it has moved.")] = None,
        features: Annotated[Path | None, Option(metavar="DIR", help="Another feature folder to look in.")] = None,
        patients: Patients = None,
        own_ids: OwnIds = False,
        plugins: Plugin = None,
        device: Device = "auto",
    ) -> None:
        """Draw a slide's patch scores and clusters, by the model that held it out."""
        call("heatmap", context, [out, csv, geojson])

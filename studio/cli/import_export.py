"""The `import` and `export` commands."""

from pathlib import Path
from typing import Annotated

import typer

from studio.cli.options import AsJson, ProjectDirectory, Seed, SelectionOptions, add_selection_options
from studio.cli.output import open_terminal_job, print_result

_LINK_HELP = "Link to the image files instead of copying them."


def import_source(
    project_directory: ProjectDirectory,
    source_path: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A directory, zip file, label file, image or video.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="[default: the source's file name]")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="train|val|test|auto|own", help="Replace the dataset's own splits.")
    ] = None,
    mapping: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="NAME=CLASS", help="Rename a class; NAME=- drops it."),
    ] = None,
    link: Annotated[bool | None, typer.Option("--link/--copy", help=_LINK_HELP, show_default=False)] = None,
    missing: Annotated[
        str | None,
        typer.Option(metavar="background|unlabelled", help="How to treat an image with no label file."),
    ] = None,
    stride: Annotated[
        int | None, typer.Option(metavar="N", help="Take every Nth frame of a video. [default: 10]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Import a dataset, images or videos. Importing again keeps the options that are not given."""
    from studio.dataset.class_mapping import parse_mapping
    from studio.dataset.database.project import Project
    from studio.dataset.importing.importer import ImportOptions, import_dataset

    options = ImportOptions(name, split, parse_mapping(mapping or ()), link, missing, stride)
    with Project(project_directory, create=True) as project, open_terminal_job() as job:
        report = import_dataset(project, source_path, options, job)
    print_result(as_json, report.to_dict(), report.summary)


@add_selection_options()
def export_selection(
    project_directory: ProjectDirectory,
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new or empty directory, or an earlier export.")
    ],
    selection: SelectionOptions,
    format: Annotated[str, typer.Option(metavar="yolo|coco|voc|mot|cvat", help="The label format.")] = "yolo",
    link: Annotated[bool, typer.Option("--link", help=_LINK_HELP)] = False,
    drone_only: Annotated[
        bool, typer.Option("--drone-only", help="Only images with a drone, and only drones' labels.")
    ] = False,
    payload_class: Annotated[
        bool, typer.Option("--payload-class", help="Give drones with a payload a class of their own.")
    ] = False,
    crop: Annotated[
        int | None, typer.Option(metavar="PX", help="Write square crops around the labels, unscaled.")
    ] = None,
    real_share: Annotated[
        float | None, typer.Option(metavar="0..1", help="The fraction of imported images in train.")
    ] = None,
    keep_partial: Annotated[
        bool, typer.Option("--keep-partial", help="Keep images of sources that do not label every class.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write a dataset with leak-free splits."""
    from studio.dataset.database.project import Project
    from studio.dataset.exporting.contents import ExportOptions
    from studio.dataset.exporting.export import export_dataset

    options = ExportOptions(
        format.lower(), selection, link, drone_only, payload_class, crop, real_share, seed, keep_partial
    )
    with Project(project_directory) as project, open_terminal_job() as job:
        report = export_dataset(project, output_directory, options, job)
    print_result(as_json, report.to_dict(), report.summary)

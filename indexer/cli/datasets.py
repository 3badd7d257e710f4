"""indexer export and classify: tables and shards for other tools."""

import contextlib
from typing import Annotated, Literal

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder, Keywords, with_filters
from indexer.cli.progress import ProgressDisplay
from indexer.report.units import count_of


@with_filters
def export(
    out: Annotated[
        str,
        typer.Argument(metavar="OUT", help="The file to write; a folder for clip-retrieval and webdataset."),
    ],
    format: Annotated[
        Literal["npz", "parquet", "faiss", "clip-retrieval", "webdataset"] | None,
        typer.Option(help="Which tool is to read it. Default: by OUT's extension, else npz."),
    ] = None,
    moments: Annotated[
        bool, typer.Option("--moments", help="A row for each moment of a video, with its time as `at`.")
    ] = False,
    files_from: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only the paths that it lists, one a line; - is stdin.")
    ] = None,
    with_: Annotated[
        Literal["caption_score"] | None,
        typer.Option("--with", help="For Parquet: the cosine of each picture to its own caption."),
    ] = None,
    device: Annotated[
        str,
        typer.Option(metavar="NAME", help="Where captions are encoded: auto, cpu, mps, cuda or cuda:0,1."),
    ] = "auto",
    shard_size: Annotated[
        int | None, typer.Option(metavar="N", help="For webdataset: samples in a shard. Default: 10,000.")
    ] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    filters: Keywords,
) -> None:
    """Write every photo's path and vector, or the samples themselves, for other tools."""
    with contextlib.closing(ProgressDisplay()) as display:
        report = indexer.Index(index).export(
            out,
            format=format,
            moments=moments,
            files_from=files_from,
            with_=with_,
            device=device,
            shard_size=shard_size,
            progress=display,
            **filters,
        )
    for notice in report.notices:
        output.notice(notice)
    if format is None and report.format == "npz" and not out.lower().endswith(".npz"):
        output.notice("Its format is npz, for numpy.load. To get another, give --format.")
    written = f"{count_of(report.rows, 'row')} to {' and '.join(map(str, report.files))}"
    if report.format == "webdataset":
        folder = report.files[0].parent if report.files else out
        written = f"{count_of(report.rows, 'sample')} to {count_of(len(report.files), 'shard')} in {folder}"
    output.result(report, as_json, f"Wrote {written}")


@with_filters
def classify(
    labels: Annotated[str, typer.Option(metavar="FILE", help="One label a line; - is stdin.")],
    out: Annotated[
        str | None, typer.Option(metavar="OUT.parquet", help="Write a table, in place of printing.")
    ] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    filters: Keywords,
) -> None:
    """Give each photo the label that fits it best. No photo is read."""
    found = indexer.Index(index).classify(labels=labels, out=out, **filters)
    for notice in found.notices:
        output.notice(notice)
    if isinstance(found, indexer.ExportReport):
        output.result(found, as_json, f"Wrote {count_of(found.rows, 'row')} to {found.files[0]}")
    elif as_json:
        output.show_json(found)
    else:
        width = max((len(each.label) for each in found), default=0)
        for each in found:
            output.line(f"{each.score:6.3f}  {each.label:<{width}}  {each.path}")

"""`nearleaf export`: the flags of `export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from nearleaf.cli import options
from nearleaf.cli.document_flags import UNSUPPORTED_SUFFIXES
from nearleaf.cli.output import print_json, write_output
from nearleaf.errors import InputError
from nearleaf.workflows.exporting import FORMATS, export, protect_individuals

ExportFormat = StrEnum("ExportFormat", list(FORMATS))  # type: ignore[misc]

_FORMAT_BY_SUFFIX = {
    ".sql": "sql",
    ".py": "python",
    ".dot": "dot",
    ".gv": "dot",
    ".svg": "svg",
    ".html": "html",
    ".htm": "html",
}


def run_export_command(
    model_file: options.ModelFile,
    to: Annotated[
        ExportFormat | None, Option(case_sensitive=False, help="The format.  [default: by OUT's suffix, or text]")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="Write to this file.")] = None,
    max_nodes: Annotated[
        int | None, Option(min=1, metavar="N", help="text, dot, svg: show only the N busiest nodes.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="N", help="rules: only the best N.")] = None,
    predicting: Annotated[str | None, Option(metavar="CLASS", help="rules: only those for this class.")] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="sql: sqlite, duckdb or postgresql.  [default: sqlite]")
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="sql: the table to read.  [default: t]")] = None,
    schema: Annotated[str | None, Option(metavar="NAME", help="sql: the schema that holds the table.")] = None,
    column: Annotated[str | None, Option(metavar="NAME", help="sql: the column to add.  [default: prediction]")] = None,
    proba: Annotated[bool, Option("--proba", help="sql: also add each class's probability.")] = False,
    title: Annotated[str | None, Option(metavar="TEXT", help="html: the page's title.")] = None,
    lang: Annotated[Literal["en", "zh"] | None, options.make_choice_option("html: English or Chinese.")] = None,
    show_rows: options.ShowRows = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a tree as text, rules, SQL, Python or a picture, or any model as a web page.

    SQL and Python give the answers of `nearleaf predict`, for missing and unseen values too.

    \b
    Examples:
      nearleaf export churn.nearleaf --to rules --top 10 --predicting yes
      nearleaf export churn.nearleaf --to sql --dialect postgresql --table customers
      nearleaf export churn.nearleaf -o tree.svg --max-nodes 25
    """
    from nearleaf.io.atomic import check_output_path, restrict_output_mode
    from nearleaf.modelfile import read_model

    check_output_path(output, model_file)
    suffix = "" if output is None else output.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"No export is a {suffix} file. For a picture write OUT.svg, and for a report OUT.html.")
    format_name = str(to or _FORMAT_BY_SUFFIX.get(suffix, "text"))
    export_options = _select_format_options(
        format_name,
        max_nodes=max_nodes,
        top=top,
        predicting=predicting,
        dialect=dialect,
        table=table,
        schema=schema,
        column=column,
        proba=proba or None,
        title=title,
        lang=lang,
        show_rows=show_rows or None,
    )
    model = read_model(model_file)
    text = export(model, format_name, **export_options)
    with restrict_output_mode(model_file if show_rows else None):
        if suffix == ".json":
            print_json(_build_json_result(model, format_name, text, export_options), output)
        elif output is not None or not as_json:
            write_output(text, output)
    if as_json:
        print_json(_build_json_result(model, format_name, text, export_options))


def _select_format_options(to: str, **flags: Any) -> dict[str, Any]:
    """Return the flags that were given. Reject any that the format `to` would ignore."""
    export_options = {name: value for name, value in flags.items() if value is not None}
    for name in export_options:
        if name not in FORMATS[to].options:
            formats = " or ".join(other for other, format_ in FORMATS.items() if name in format_.options)
            raise InputError(f"--{name.replace('_', '-')} goes with --to {formats}, not with --to {to}.")
    return export_options


def _build_json_result(model: Any, to: str, text: str, export_options: dict[str, Any]) -> dict[str, Any]:
    from nearleaf.exports.rules import extract_rules

    if to != "rules":
        return {"format": to, "text": text}
    model = protect_individuals(model, FORMATS[to], export_options.get("show_rows", False))
    rules = extract_rules(model, export_options.get("top"), export_options.get("predicting"))
    return {"format": to, "text": text, "rules": [rule.to_data() for rule in rules]}

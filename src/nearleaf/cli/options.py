"""Arguments and flags that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from nearleaf.cli.output import set_message_language
from nearleaf.errors import InputError

DataFile = Annotated[
    str, Argument(metavar="FILE", help="CSV or other delimited text, xlsx, Parquet, ARFF, npy, npz, or - for stdin.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by `nearleaf train -o`.")]
Target = Annotated[
    str | None, Option("--target", "-t", metavar="COL", help="The column of classes.  [default: the last]")
]
Report = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a report that opens in any browser.")]
ShowRows = Annotated[
    bool, Option("--show-rows", help="Let the report show individual rows, and values that name them.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class to find, for AUC and lift.  [default: a rare one of two]")
]
Language = Annotated[
    Literal["en", "zh"], Option(help="English or Chinese.", case_sensitive=False, callback=set_message_language)
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler, or on `local` workers. FILE is then a directory."),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Threads to use.  [default: every core]")]


def add_flag_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces command parameters with groups of flags.

    `@add_flag_groups(knn=parse_knn_flags)` replaces the parameter `knn` with the parameters of `parse_knn_flags`, and
    passes that function's return value as `knn`.
    """

    def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            parsed = {name: groups[name](**{flag: arguments.pop(flag) for flag in members[name]}) for name in groups}
            command(**arguments, **parsed)

        own_parameters = [value for name, value in inspect.signature(command).parameters.items() if name not in groups]
        parameters = [*own_parameters, *(parameter for flags in members.values() for parameter in flags.values())]
        run_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
        )
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return wrap_command


VoteWeighting = Literal["uniform", "distance", "gaussian", "softmax"]
Scale = Literal["none", "standard", "range"]
Ties = Literal["include", "first"]
Algorithm = Literal["auto", "brute", "kd_tree"]


def make_choice_option(text: str) -> Any:
    return Option(help=text, case_sensitive=False)


def parse_knn_flags(
    n_neighbors: Annotated[
        int | None, Option("-k", "--neighbors", min=1, metavar="K", help="k-NN: how many vote.")
    ] = None,
    weights: Annotated[VoteWeighting | None, make_choice_option("k-NN: whether nearer rows count for more.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="k-NN: euclidean, manhattan, chebyshev, minkowski, cosine, hamming...")
    ] = None,
    p: Annotated[float | None, Option("-p", metavar="P", help="k-NN: the power of the minkowski metric.")] = None,
    scale: Annotated[Scale | None, make_choice_option("k-NN: how to put columns on one scale.")] = None,
    feature_weights: Annotated[
        str | None, Option(metavar="HOW", help="k-NN: none, gain, sqrt_gain, learned, or COL=WEIGHT,COL=WEIGHT.")
    ] = None,
    ties: Annotated[
        Ties | None, make_choice_option("k-NN: whether rows as near as the k-th vote too.  [default: include]")
    ] = None,
    algorithm: Annotated[Algorithm | None, make_choice_option("k-NN: the engine. Answers stay the same.")] = None,
) -> dict[str, Any]:
    """Return the k-NN parameters that were given, as keywords of `train_model`."""
    fixed = _drop_unset_flags(
        n_neighbors=n_neighbors, weights=weights, metric=metric, p=p, scale=scale, ties=ties, algorithm=algorithm
    )
    if feature_weights is not None:
        fixed["feature_weights"] = parse_weights(feature_weights, "--feature-weights", "gain", "sqrt_gain", "learned")
    return fixed


def parse_tree_flags(
    max_depth: Annotated[int | None, Option(min=1, metavar="N", help="Trees: the most questions on any path.")] = None,
    min_samples_leaf: Annotated[
        int | None, Option(min=1, metavar="N", help="Trees: the fewest rows in a branch.")
    ] = None,
    confidence: Annotated[
        str | None, Option(metavar="C", help="C4.5: up to 0.5; lower prunes more, and none does not prune.")
    ] = None,
) -> dict[str, Any]:
    """Return the tree parameters that were given, as keywords of `train_model`."""
    fixed = _drop_unset_flags(max_depth=max_depth, min_samples_leaf=min_samples_leaf, confidence=confidence)
    if fixed.get("confidence") is not None:
        fixed["confidence"] = _parse_number(fixed["confidence"], "--confidence")
    return fixed


def parse_source(arguments: list[str]) -> str | list[str]:
    """Return the path of a file, or the arguments themselves if they are COL=VALUE pairs."""
    from nearleaf.io import is_query

    if is_query(arguments):
        return arguments
    if len(arguments) > 1:
        raise InputError(f"Expected one file or only COL=VALUE pairs, but {arguments[1]!r} follows {arguments[0]!r}.")
    return arguments[0]


def parse_weights(text: str, flag: str, *keywords: str) -> str | dict[str, float] | None:
    """Parse "none", one of `keywords`, or "NAME=WEIGHT,NAME=WEIGHT"."""
    if (keyword := text.casefold()) in ("none", *keywords):
        return None if keyword == "none" else keyword
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(name for name, _, _ in pairs):
        raise InputError(f"{flag} takes none, {', '.join(keywords)} or NAME=WEIGHT,NAME=WEIGHT, not {text!r}.")
    return {name.strip(): _parse_number(weight, flag) for name, _, weight in pairs}


def _parse_number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} needs a number, not {text!r}.") from None


def _drop_unset_flags(**flags: Any) -> dict[str, Any]:
    """Return the flags that were given, with strings in lower case and "none" as None."""
    normalized = {name: value.casefold() if isinstance(value, str) else value for name, value in flags.items()}
    return {name: None if value == "none" else value for name, value in normalized.items() if value is not None}

"""`nearleaf warmup`: compile now, so that no later job waits."""

from time import perf_counter

from nearleaf.cli import options
from nearleaf.cli.output import print_json, show_progress, write_output


def run_warmup_command(as_json: options.AsJson = False) -> None:
    """Compile any kernel that this installation lacks, so that no later job waits for the compiler.

    \b
    Example, for an editable install, which has no prebuilt kernels:
      pip install --editable . && nearleaf warmup
    """
    from nearleaf.workflows.precompile import warmup

    start = perf_counter()
    with show_progress():
        directory = warmup()
    seconds = round(perf_counter() - start, 1)
    if as_json:
        print_json({"folder": directory, "seconds": seconds})
    else:
        write_output(f"Ready after {seconds} s. The compiled code is in {directory}.\n")

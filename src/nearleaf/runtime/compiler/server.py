"""The compiler process. It answers the pickled requests of client.py until its standard input closes."""

import gc
import os
import pickle
import signal
import sys
import traceback
from importlib import import_module


def serve_requests() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent reports the interrupt
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    gc.disable()  # nearly all of numba's objects stay reachable, so collections only take time
    from nearleaf.runtime.cache import make_file_name
    from nearleaf.runtime.compiler.backend import emit_object_code
    from nearleaf.runtime.compiler.frontend import lower_kernel

    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        module, name, signature, level = pickle.load(sys.stdin.buffer)
        response: tuple[str, bytes] | str
        try:
            kernel = getattr(import_module(module), name)
            file_name = make_file_name(kernel.function, signature, level)
            response = file_name, emit_object_code(lower_kernel(kernel, signature), level)
        except Exception:
            response = traceback.format_exc()
        try:
            pickle.dump(response, responses)
            responses.flush()
        except BrokenPipeError:
            break
    os._exit(0)  # skips seconds of deallocation

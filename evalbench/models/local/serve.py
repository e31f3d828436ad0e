"""The script that runs llama.cpp's server: it reads a line of settings, prints its address, and ends with its input.

It imports nothing of evalbench, so that it starts quickly.
"""

import json
import os
import signal
import sys
from typing import Any


def start(model: str, key: str, context: int, slots: int, threads: int) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = model
    params.n_ctx = context
    params.n_parallel = slots
    params.cpuparams.n_threads = threads
    params.cpuparams_batch.n_threads = threads
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    params.verbosity = 1  # Errors only.
    params.warmup = False
    params.prefill_assistant = False  # A last message by the assistant is a finished turn.
    params.cache_ram_mib = 128  # For the openings of earlier prompts. The default is 8 GiB.
    # A call can be stopped only between batches.
    params.n_batch = 128
    params.n_ubatch = 128
    # With the default type, attention rounds by the size of the batch. A reply would then depend on the calls beside
    # it, and on how much of its prompt was cached.
    params.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_BF16
    params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_BF16
    return xllamacpp.Server(params)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches this process too, and should stop only the call.
    with os.fdopen(os.dup(1), "w") as parent:
        os.dup2(2, 1)  # Whatever llama.cpp prints goes to the log.
        try:
            server = start(**json.loads(sys.stdin.readline()))
        except (ImportError, RuntimeError) as error:
            sys.exit(str(error))
        print(server.listening_address, file=parent)
    sys.stdin.read()  # The pipe closes even if the parent is killed.
    os._exit(0)  # An orderly exit would wait for the call that is under way.


if __name__ == "__main__":
    main()

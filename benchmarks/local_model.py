"""The default local model beside llama.cpp's server, on the same GGUF, prompts and cores.

./dev python -m benchmarks.local_model [prompts] [rounds]

The server is xllamacpp's, with llama.cpp's defaults and 16 slots. If EVALBENCH_LLAMA_SERVER names a llama-server, that
is measured too. They take turns, and each round has new prompts.
"""

import multiprocessing
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import openai

import evalbench as eb
from evalbench.models.local.server import usable_cores
from tests.support.llama import gguf_of, serving

MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
SLOTS = 16
CONTEXT = SLOTS * 1024
MAX_TOKENS = 32
KEY = os.urandom(16).hex()


def sums(count, rng):
    for a, b in ((rng.randint(11, 99), rng.randint(11, 99)) for _ in range(count)):
        question = f"Sam has {a} apples and buys {b} more. How many apples does Sam have now?"
        yield {"role": "user", "content": question}, {"role": "assistant", "content": f"{a} + {b} = {a + b}."}


def short(count, rng):
    return [[question] for question, _ in sums(count, rng)]


def behind_examples(count, rng):
    examples = [turn for pair in sums(4, random.Random("examples")) for turn in pair]
    return [examples + chat for chat in short(count, rng)]


def long(count, rng):
    """About 700 tokens each, with no opening in common. There are fewer, since each takes seconds."""
    return [[turn for pair in sums(14, rng) for turn in pair] + chat for chat in short(max(count // 16, 1), rng)]


def ours(chats):
    def ask(messages):
        return eb.chat(messages, model=MODEL, max_tokens=MAX_TOKENS)

    return eb.run([{"messages": chat} for chat in chats], ask, cache=False, progress=False).df["output"].tolist()


def served(address, chats):
    client = openai.OpenAI(base_url=f"{address}/v1", api_key=KEY)

    def ask(messages):
        reply = client.chat.completions.create(model="", messages=messages, temperature=0, max_tokens=MAX_TOKENS)
        return reply.choices[0].message.content

    with ThreadPoolExecutor(SLOTS) as pool:
        return list(pool.map(ask, chats))


def serve_xllamacpp(model, key, pipe):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.api_keys = [key]
    params.verbosity = 1
    params.n_ctx = CONTEXT
    params.n_parallel = SLOTS
    params.cpuparams.n_threads = usable_cores()
    params.cpuparams_batch.n_threads = usable_cores()
    server = xllamacpp.Server(params)
    pipe.send(server.listening_address)
    pipe.recv()


@contextmanager
def xllamacpp_server(model):
    here, there = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve_xllamacpp, args=[model, KEY, there])
    process.start()
    try:
        yield here.recv()
    finally:
        process.kill()


def seconds_a_call(answer, chats):
    start = perf_counter()
    answer(chats)
    return (perf_counter() - start) / len(chats)


def main(count=48, rounds=3):
    model = gguf_of(MODEL)
    with TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["EVALBENCH_HOME"] = folder
        sides = {"evalbench": ours, "xllamacpp": partial(served, stack.enter_context(xllamacpp_server(model)))}
        if program := os.environ.get("EVALBENCH_LLAMA_SERVER"):
            options = f"-np {SLOTS} -c {CONTEXT} -t {usable_cores()} --jinja --api-key {KEY}"
            address = stack.enter_context(serving([program, "-m", model, *options.split()], Path(folder)))
            sides["llama-server"] = partial(served, address)
        for answer in sides.values():
            answer(short(1, random.Random("loading")))
        for work in (short, behind_examples, long):
            times = {side: [] for side in sides}
            for number in range(rounds):
                chats = work(count, random.Random(number))
                for side, answer in sides.items():
                    times[side].append(seconds_a_call(answer, chats))
            for side, seconds in times.items():
                each = ", ".join(f"{one:.3f}" for one in seconds)
                print(f"{work.__name__}, {side}: {median(seconds):.3f} s a call ({each})", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

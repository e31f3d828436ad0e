"""The default local model beside llama.cpp's server, on the same prompts and cores.

EVALBENCH_LLAMA_SERVER=.../llama-server ./dev python -m benchmarks.local_model [prompts]

The server gets the same weights as Q8_0, its prompt cache and 16 slots. LLAMA_OPTIONS adds to its options.
"""

import os
import random
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import openai

import evalbench as eb
from tests.support.llama import serving, write_gguf

MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
SLOTS, MAX_TOKENS = 16, 32


def sums(count, seed):
    rng = random.Random(seed)
    for a, b in ((rng.randint(11, 99), rng.randint(11, 99)) for _ in range(count)):
        question = f"Sam has {a} apples and buys {b} more. How many apples does Sam have now?"
        yield {"role": "user", "content": question}, {"role": "assistant", "content": f"{a} + {b} = {a + b}."}


def ours(chats):
    def ask(messages):
        return eb.chat(messages, model=MODEL, max_tokens=MAX_TOKENS)

    return eb.run([{"messages": chat} for chat in chats], ask, cache=False, progress=False).df["output"].tolist()


def served(address, chats):
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="none")

    def ask(messages):
        reply = client.chat.completions.create(model="", messages=messages, temperature=0, max_tokens=MAX_TOKENS)
        return reply.choices[0].message.content

    with ThreadPoolExecutor(SLOTS) as pool:
        return list(pool.map(ask, chats))


def timed(answer, chats):
    """Seconds a call, and the replies. One call beforehand loads the model and reads the shared opening."""
    answer(chats[:1])
    start = perf_counter()
    replies = answer(chats)
    return (perf_counter() - start) / len(chats), replies


def main(count=100):
    examples = [turn for pair in sums(4, seed=1) for turn in pair]
    bare = [[question] for question, _ in sums(count, seed=0)]
    works = {"short prompts": bare, "behind four shared examples": [examples + chat for chat in bare]}
    with TemporaryDirectory() as name:
        os.environ["EVALBENCH_HOME"], folder = name, Path(name)
        results = {work: timed(ours, chats) for work, chats in works.items()}
        print(f"Peak memory with evalbench's model: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB\n")
        write_gguf(weights := folder / "model.gguf", MODEL)
        options = f"-np {SLOTS} -c {SLOTS * 512} -t {os.cpu_count()} --jinja {os.environ.get('LLAMA_OPTIONS', '')}"
        print(f"| {count} calls | evalbench | llama.cpp | Ratio | Same reply |\n|---|--:|--:|--:|--:|")
        with serving([os.environ["EVALBENCH_LLAMA_SERVER"], "-m", weights, *options.split()], folder) as address:
            for work, chats in works.items():
                seconds, replies = results[work]
                peer, its_replies = timed(lambda chats: served(address, chats), chats)
                same = sum(one == other for one, other in zip(replies, its_replies, strict=True))
                print(f"| {work} | {seconds:.2f} s | {peer:.2f} s | {seconds / peer:.2f} | {same} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

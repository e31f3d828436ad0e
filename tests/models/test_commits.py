"""A paid reply and its payment are saved before anything relies on them."""

import asyncio
import subprocess
import sys

import pytest

import evalbench as eb
from evalbench.errors import StoreError
from evalbench.store.replies import Replies
from tests.support.cases import questions

COUNT = 12
KILLED_ON_THE_LAST_REPLY = """
import os, sys
import evalbench as eb

model, replies = eb.Model("m", base_url=sys.argv[1], price=(1, 2)), []

async def task(question):
    replies.append(await eb.achat(question, model=model))
    if len(replies) == 12:
        os._exit(9)

eb.run([{"question": f"q{n}"} for n in range(12)], task, name="killed")
"""


@pytest.fixture
def all_at_once(server):
    everyone = asyncio.Event()

    async def respond(request):
        if len(server.seen) >= COUNT:
            everyone.set()
        await asyncio.wait_for(everyone.wait(), 20)
        return request.prompt

    server.respond = respond


def test_replies_that_arrive_together_survive_a_kill_with_their_payments(server, all_at_once):
    assert subprocess.run([sys.executable, "-c", KILLED_ON_THE_LAST_REPLY, server.url], timeout=60).returncode == 9
    assert eb.load_experiment("killed").usage()["spent"].sum() == pytest.approx(COUNT * 20e-6)
    assert eb.clear_cache() == COUNT


def test_no_task_gets_a_reply_whose_commit_failed(server, all_at_once, monkeypatch):
    def fail(*arguments):
        raise StoreError("The disk is full.")

    async def task(question):
        replies.append(await eb.achat(question, model=server.model()))

    replies = []
    monkeypatch.setattr(Replies, "put", fail)
    with pytest.raises(StoreError, match="disk is full"):
        eb.run(questions(COUNT), task)
    assert (len(server.seen), replies) == (COUNT, [])

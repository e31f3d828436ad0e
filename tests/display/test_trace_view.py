"""Timelines, conversations and the differences between variants, in Chromium."""

import asyncio
import json

import pytest
from playwright.sync_api import expect

import evalbench as eb
from tests.support.browser import offline_page
from tests.support.cases import questions
from tests.support.server import completion, refusal, tool_call

HOSTILE = '</script><img src=x onerror="window.hacked=1">'


def show(page, exp):
    page.set_content("<style>:root { color-scheme: light dark }</style>" + exp._repr_html_())


def open_case(page, exp):
    show(page, exp)
    page.locator("table.cases tbody tr").first.click()


def span(scope, name):
    return scope.locator(f".span:has(> summary strong:text-is('{name}'))")


def extent(bar):
    box = bar.bounding_box()
    return box["x"], box["x"] + box["width"]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def conversation(order="A17", id="c1", goodbye="Goodbye"):
    calls = [tool_call("find", {"order": order}, id), tool_call("weather", {}, "other")]
    return [
        said("system", "Be kind. " * 100 + "Last rule."),
        said("user", "Where is my order?"),
        said("assistant", None, tool_calls=calls, reasoning_content=f"I should look, {id}."),
        said("tool", "sunny", tool_call_id="other"),
        said("tool", json.dumps({"parcel": 12345678901234567891, "status": "on its way " * 5}), tool_call_id=id),
        said("assistant", goodbye),
    ]


def test_a_timeline_nests_spans_and_shows_parallel_ones_overlapping(page, server):
    async def search(name):
        with eb.step(name, input=f"for {name}") as step:
            await asyncio.sleep(0.05)
            step.output = f"from {name}"

    async def pipeline(question):
        with eb.step("retrieve"):
            await asyncio.gather(search("words"), search("vectors"))
        with eb.step("write"):
            for _ in range(2):
                await asyncio.to_thread(eb.chat, question, model=server.model(price=(1000, 2000)))

    open_case(page, eb.run(questions(1), pipeline))
    words, vectors, write = (extent(span(page, name).locator(".working")) for name in ("words", "vectors", "write"))
    assert max(words[0], vectors[0]) < min(words[1], vectors[1])
    assert words[0] < write[0]
    assert extent(span(page, "retrieve").locator("strong"))[0] < extent(span(page, "words").locator("strong"))[0]
    expect(span(page, "write")).to_contain_text("30 tokens · $0.040")
    span(page, "words").click()
    expect(span(page, "words").locator("pre")).to_have_text(["for words", "from words"])


def test_waiting_the_cache_errors_instants_and_unknown_times_each_look_different(page, server):
    replies = iter([refusal(429, headers={"retry-after": "0.2"}), completion("x", tool_calls=[tool_call("asked", {})])])
    server.respond = lambda request: next(replies)

    def task(question):
        eb.chat(question, model=server.model())
        eb.log_output("found", 3)
        with eb.step("breaks"):
            raise KeyError("lost")

    open_case(page, eb.run(questions(1), task))
    model = span(page, "test-model")
    expect(model).to_contain_text("waited")
    assert extent(model.locator(".waiting"))[1] == pytest.approx(extent(model.locator(".working"))[0], abs=1)
    expect(span(page, "asked").locator(".track")).to_have_text("no time recorded")
    expect(span(page, "asked").locator("i")).to_have_count(0)
    expect(span(page, "found").locator("i")).to_have_class("instant")
    page.get_by_role("button", name="1 error").click()
    expect(span(page, "breaks").locator("pre")).to_contain_text("KeyError")

    open_case(page, eb.run(questions(1), task))
    expect(model.locator(".figures")).to_contain_text("cached")
    expect(model.locator("i")).to_have_class("replayed")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_500_deeply_nested_spans_by_keyboard_on_a_phone(browser, theme):
    def descend(depth=0):
        with eb.step(f"level {depth}", input=f"at {depth}"):
            for leaf in range(4):
                eb.log_output(f"leaf {depth}.{leaf}", leaf)
            if depth < 99:
                descend(depth + 1)

    page = offline_page(browser, color_scheme=theme)
    page.set_viewport_size({"width": 390, "height": 800})
    open_case(page, eb.run(questions(2), lambda: descend()))
    page.locator(".span > summary").first.focus()
    focused = page.locator("summary:focus")  # Finding a span by its name takes Playwright seconds at this depth.
    for keys, name, visible in [
        (["End"], "leaf 99.3", 500),
        (["ArrowLeft", "ArrowLeft"], "level 99", 496),
        (["Home", "ArrowLeft", "ArrowDown"], "level 0", 1),
        (["ArrowRight", "End", "Enter"], "level 99", 496),
    ]:
        for key in keys:
            page.keyboard.press(key)
        expect(focused.locator("strong")).to_have_text(name)
        expect(page.locator(".span:visible")).to_have_count(visible)
    expect(focused.locator("..").locator("pre")).to_have_text("at 99")
    name = focused.locator("strong")
    assert extent(name)[1] < 390 == page.evaluate("document.documentElement.scrollWidth")
    expect(name).to_have_css("color", "rgb(255, 255, 255)" if theme == "dark" else "rgb(0, 0, 0)")
    page.keyboard.press("Tab")
    expect(page.locator(".span > summary:focus")).to_have_count(0)
    assert page.errors == []
    page.context.close()


def test_a_recorded_conversation_reads_as_chat(page):
    show(page, eb.run([{"n": 1, "log": conversation()}, {"n": 2, "log": "none"}], eb.recorded("log")))
    page.get_by_label("Search").fill("sunny")
    row = page.locator("table.cases tbody tr")
    expect(row).to_contain_text("user: Where is my order?Goodbye6 messages · 2 tool calls")
    row.click()
    expect(page.locator(".chat .role")).to_have_text(["system", "user", "assistant", ""])
    expect(page.locator(".call").nth(1)).to_have_text("weather {}→ sunny")
    for fold, hidden in [
        ("instructions", "Last rule."),
        ("reasoning", "I should look"),
        ("call", ": 12345678901234567891,"),
    ]:
        content = page.locator(f".{fold} > div").get_by_text(hidden)
        expect(content).to_be_hidden()
        page.locator(f".{fold} > summary").first.click()
        expect(content).to_be_visible()


def test_conversations_in_data_and_spans_stay_text_and_load_nothing(page):
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in ("https://example.invalid/a.png?key=1", "data:image/png;base64," + "A" * 4000)
    ]
    history = [
        said("user", [{"type": "text", "text": HOSTILE}, *images]),
        said("assistant", None, tool_calls=[tool_call(HOSTILE, HOSTILE)]),
    ]
    exp = eb.run([{"history": history}], eb.step(HOSTILE)(lambda history: "fine"))
    open_case(page, exp)
    page.locator(".span").click()
    expect(page.locator(".said")).to_have_text([HOSTILE] * 2)
    expect(page.locator(".media")).to_have_text(["https://example.invalid/a.png", "image/png, 3 kB"] * 2)
    assert (page.locator("img").count(), page.evaluate("window.hacked"), page.blocked) == (0, None, [])
    assert "A" * 100 not in exp._repr_html_()


@pytest.mark.parametrize(
    "cell",
    [
        [{"role": "admin", "content": "x"}],
        [said("user", "x"), 3],
        [said("user", [{"type": "text", "text": 5}, {"type": "tool_use", "name": "find"}])],
        [said("user", [{"type": "tool_use"}])],
    ],
)
def test_what_only_resembles_a_conversation_is_shown_as_json(page, cell):
    open_case(page, eb.run([{"cell": cell}], lambda: "fine"))
    assert json.loads(page.locator(".panel dd").first.inner_text()) == cell


def test_one_call_stays_simple_with_its_reasoning_apart(page, server):
    replies = {
        "answers": completion("<think>Hmm.</think>Paris"),
        "thinks": completion(None, reasoning_content="Hmm, hmm", finish_reason="length"),
        "silent": completion("", finish_reason="stop"),
    }
    server.respond = lambda request: replies[request.body["model"]]
    open_case(
        page,
        eb.run(questions(1), {name: eb.Prompt("Say {{ question }}", model=server.model(name)) for name in replies}),
    )
    answers, thinks, silent = page.locator(".panel .card").all()
    expect(page.locator(".timeline, .differences > *")).to_have_count(0)
    expect(answers.locator(".output")).to_have_text("Paris")
    expect(answers.get_by_text("Hmm.")).to_be_hidden()
    for fold, text in [("Reasoning", "Hmm."), ("Prompt", "Say q0")]:
        answers.get_by_text(fold, exact=True).click()
        expect(answers.get_by_text(text)).to_be_visible()
    expect(thinks).to_contain_text("Finish reason of the last reply: length")
    expect(silent.locator(".output")).to_have_text("No answer (finish reason: stop)")


def test_two_variants_lead_to_their_first_different_step(page):
    def agent(indexes, arguments, amount):
        async def search(index):
            with eb.step("search", input=index) as step:
                await asyncio.sleep(0.02)
                step.output = index

        async def task():
            with eb.step("work"):
                await asyncio.gather(*map(search, indexes))
                eb.agents.log_tool_call("find", arguments, result=amount)
                eb.agents.log_tool_call("refund", {"amount": amount})

        return task

    open_case(
        page, eb.run(questions(1), {"old": agent("ab", {"x": 1, "y": 2}, 55), "new": agent("ba", {"y": 2, "x": 1}, 40)})
    )
    page.get_by_role("button", name="Fold all").first.click()
    page.keyboard.press("f")
    expect(page.locator(".revealed pre:visible")).to_have_text(['{"amount": 55}', '{"amount": 40}'])
    page.get_by_role("button", name="Results first differ at “find”").click()
    expect(page.locator(".revealed strong")).to_have_text(["find", "find"])


def test_a_report_renders_an_assistants_markdown_and_keeps_the_rest_as_text(page):
    inert = f"{HOSTILE} ![a](http://127.0.0.1/a.png) [b](javascript:window.hacked=1)"
    messages = [said("user", "2 *and* 3"), said("assistant", f"- **one**\n- two\n\n{inert}")]
    page.set_content(eb.run(questions(1), lambda: messages)._shared_display(None).html())
    page.locator("table.cases tbody tr").first.click()
    expect(page.locator(".markdown li strong")).to_have_text("one")
    expect(page.locator(".markdown p")).to_have_text(inert)
    expect(page.locator(".said")).to_have_text("2 *and* 3")
    expect(page.locator(".chat :is(img, a, script)")).to_have_count(0)


def test_steps_that_were_given_other_inputs_differ(page):
    @eb.step("search")
    def search(query, top):
        return "found"

    variants = {"old": lambda question: search(question, 3), "new": lambda: search("other", 50)}
    open_case(page, eb.run(questions(1), variants))
    expect(page.locator(".difference").first).to_contain_text("Steps first differ at “search”")
    expect(page.locator(".difference").first).to_contain_text('search {"query": "other", "top": 50}')


def test_two_conversations_lead_to_their_first_difference_in_the_repeats_on_show(page):
    padding = [said("user", "Hello"), said("assistant", "Yes?")] * 30
    new = iter([conversation(id="c2", goodbye="Bye"), conversation(order="B2")])
    variants = {"old": lambda: padding + conversation(), "new": lambda: padding + next(new)}
    open_case(page, eb.run(questions(1), variants, repeats=2, concurrency=1))
    expect(page.locator(".differences")).to_contain_text("Tool calls: the same in old and new.")
    page.get_by_role("button", name="Messages first differ at message 66").click()
    expect(page.locator(".revealed .said")).to_have_text(["Goodbye", "Bye"])
    for place in page.locator(".revealed").all():
        expect(place).to_be_in_viewport()
    page.get_by_label("Repeat").last.get_by_role("button", name="2").click()
    expect(page.locator(".difference").first).to_contain_text(
        'at “find”old: find {"order": "A17"}new: find {"order": "B2"}'
    )


def test_a_history_that_is_sent_again_is_embedded_once(page, server):
    server.respond = lambda request: f"reply {len(request.body['messages']) // 2}."

    def talk(question):
        history = [said("system", "shared " + "rules")]
        for turn in range(25):
            history.append(said("user", f"{question} turn {turn}."))
            history.append(said("assistant", eb.chat(history, model=server.model())))

    exp = eb.run(questions(2), talk)
    assert [exp._repr_html_().count(text) for text in ("shared rules", "q0 turn 0.", "reply 1.")] == [1, 1, 1]
    open_case(page, exp)
    last = page.locator(".span").last
    last.click()
    expect(last.locator(".said")).to_have_text(["reply 24.", "q0 turn 24.", "reply 25."])
    last.get_by_text("48 earlier messages").click()
    expect(last.locator(".said")).to_have_count(51)
    page.get_by_text("Conversation", exact=True).click()
    expect(page.locator(".chat .said")).to_have_count(51)


def test_a_trace_too_large_for_a_notebook_is_cut_and_says_so(page):
    def task():
        for n in range(6000):
            with eb.step("step", input=f"{n} " * 50):
                pass
        return [said("user", f"{n} " * 50) for n in range(6000)]

    exp = eb.run(questions(1), task)
    assert len(json.dumps(exp._repr_html_())) < 1_000_000
    open_case(page, exp)
    expect(page.locator(".timeline")).to_contain_text("The last 5,900 spans did not fit")
    expect(page.locator(".chat")).to_contain_text("5,900 messages left out")


def test_a_saved_experiment_reads_the_details_of_shown_cases_only():
    eb.run(questions(600), lambda question: question * 1000, lambda output: True, name="big")
    exp = eb.load_experiment("big")
    embedded = exp._repr_html_().count('{"position":')
    [reader] = exp._results.table.source.distinct()
    assert len(reader._recent) <= embedded + 1 < 600


def test_every_message_and_tool_call_of_tau_bench_is_shown(page, public_data):
    data = eb.load(public_data / "tau_bench/gpt-4o-airline.json")[["task_id", "trial", "traj"]]
    page.goto(eb.run(data, eb.recorded("traj")).to_html("report.html").resolve().as_uri())
    page.locator(".panel").press("Enter")
    counts = page.locator(".panel").evaluate("""async panel => {
        const counts = [];
        for (let n = 0; n < 200; n++) {
            counts.push([".turn", ".call"].map(name => panel.querySelectorAll(name).length));
            await panel.dispatchEvent(new KeyboardEvent("keydown", {key: "j"}));
            await new Promise(resolve => setTimeout(resolve));
        }
        return counts;
    }""")
    results = [sum(message["role"] == "tool" for message in messages) for messages in data["traj"]]
    assert counts == [[len(messages) - count, count] for messages, count in zip(data["traj"], results, strict=True)]


@pytest.mark.parametrize("shown", ["exp", "exp.explore()"])
def test_in_jupyterlab(page, lab, shown):
    lab.open(f"""
import evalbench as eb
def agent(order):
    def task():
        with eb.step("work"):
            eb.agents.log_tool_call("lookup", dict(order=order))
        return {conversation()!r}
    return task
exp = eb.run([dict(n=1), dict(n=2)], dict(old=agent("A1"), new=agent("B2")), progress=False)
{shown}""")
    lab.run_cell(0)
    page.locator("table.cases tbody tr").first.click()
    expect(page.locator(".chat").first).to_contain_text("Where is my order?")
    page.keyboard.press("f")
    expect(page.locator(".revealed pre")).to_have_text(['{"order": "A1"}', '{"order": "B2"}'])
    page.keyboard.press("ArrowUp")
    expect(span(page, "work").last.locator("summary")).to_be_focused()

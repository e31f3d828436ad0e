"""Prints what a 1.7B model writes when it is asked for rewrites, guidelines and themes, for a person to read.

python -m benchmarks.writing [prompt] [string] [guidelines] [themes] [notes]

The tasks and the judge are scripted, so that only the writing takes time. All the cases are model-written.
"""

import json
import re
import sys

import evalbench as eb
from benchmarks.improve import TASKS
from tests.support.server import Server

WRITER = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
TICKETS = TASKS["tickets"][1][:60]
DATES = TASKS["dates"][1][:60]
REPLIES = [
    ("Where is my parcel?", "No idea. Look it up yourself.", "Rude to the customer"),
    ("Can I change my address?", "Are you unable to read? It is in the settings.", "insulting tone"),
    ("My lamp is broken.", "That is your own fault.", "Blames the customer, rude"),
    ("Do you ship to Peru?", "Ja, wir liefern nach Peru.", "Answers in German"),
    ("When do you open?", "Nous ouvrons à neuf heures.", "wrong language"),
    ("Is the chair in stock?", "Sí, tenemos la silla.", "Spanish, but the customer wrote English"),
    ("How do I get a refund?", "Our company was founded in 1987.", "Does not answer the question"),
    ("Can I pay by card?", "We have many kettles on sale.", "off topic"),
]


def show_new_variants(found: eb.Improvement) -> None:
    for source in found.experiment.variants["source"][1:]:
        print("-----", source.rpartition("\n# ")[2], sep="\n")
    print(found, flush=True)


def prompt(server: Server) -> None:
    server.respond = lambda request: "You should contact customer service about this."
    start = eb.Prompt("Which team gets this ticket? {{ text }}", model=server.model())
    show_new_variants(eb.improve(TICKETS, start, [eb.scorers.exact()], model=WRITER, max_trials=40, timeout=None))


def string(server: Server) -> None:
    def convert(text: str, template: str) -> str:
        return eb.chat(template.format(date=text), model=server.model())

    server.respond = lambda request: "The date is " + re.findall(r"\d+ \w+ \d{4}", request.prompt)[-1] + "."
    tune = {"template": "Convert this date: {date}"}
    found = eb.improve(DATES, convert, [eb.scorers.exact()], tune=tune, model=WRITER, max_trials=24, timeout=None)
    show_new_variants(found)


def guidelines(server: Server) -> None:
    server.respond = lambda request: json.dumps({"reason": "The reply is on topic.", "answer": "yes"})
    rows = [(f"{question} Order {n}.", reply, note) for n in range(3) for question, reply, note in REPLIES]
    rows += [(f"Where is order {n}?", f"Order {n} arrives tomorrow.", None) for n in range(24)]
    exp = eb.run([{"question": question, "reply": reply} for question, reply, _ in rows], eb.recorded("reply"))
    notes = [note for _, _, note in rows]
    exp.add_labels(exp.df[["case"]].assign(label=[note is None for note in notes], note=notes))
    judge = eb.scorers.judge("Is the reply good?", model=server.model(), state=["question", "output"])
    show_new_variants(exp.align(judge, "human", model=WRITER, max_trials=30, timeout=None))


def failed_replies() -> eb.Experiment:
    data = [{"question": question, "reply": reply} for question, reply, _ in REPLIES]
    return eb.run(data, eb.recorded("reply"), {"good": lambda output: False})


def show_themes(diagnosis: eb.Diagnosis) -> None:
    print(diagnosis)
    for finding in diagnosis.df.query("kind == 'theme'").index:
        print(finding, diagnosis.trials(finding)["output"].tolist(), flush=True)


def themes(server: Server) -> None:
    show_themes(failed_replies().diagnose(model=WRITER, concurrency=1))


def notes(server: Server) -> None:
    exp = failed_replies()
    exp.add_labels(exp.df[["case"]].assign(label="fail", note=[note for _, _, note in REPLIES]))
    show_themes(exp.diagnose(notes="human", model=WRITER, concurrency=1))


if __name__ == "__main__":
    scripted = Server()
    for work in (prompt, string, guidelines, notes, themes):
        if work.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"# {work.__name__}", flush=True)
            work(scripted)
    scripted.close()

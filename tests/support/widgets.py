"""The messages that the widgets' pages send, for tests that need no browser."""

import evalbench as eb
from tests.support.cases import wait_until


def mark(labeller, index, **change):
    labeller._act({"index": index, "change": change, "place": index})


def label_all(exp, question=None, label="pass", **options):
    labeller = eb.label(exp, question, **options)
    for index in range(labeller._controls.setup["size"]):
        mark(labeller, index, label=label)
    return labeller._controls.setup["size"]


def labels_shown(labeller):
    return [one.get("label") for one in labeller._controls.saved["marks"]]


def press(panel, action, name=None, *, wait=True, **typed):
    """Types into the playground's boxes and presses a button. Returns the problem that it then shows, if any."""
    controls = panel._controls
    message = {"action": action, "name": name, "opened": controls.history["entries"].get(name)}
    panel._act(message | {"texts": controls.editor["texts"] | typed})
    wait_until(lambda: not wait or not controls.status.get("isRunning"))
    return controls.status.get("problem")

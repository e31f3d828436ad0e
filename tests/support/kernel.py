"""A real IPython kernel, driven as Jupyter drives it."""

import time
from dataclasses import dataclass, field

from jupyter_client.manager import start_new_kernel


@dataclass
class Cell:
    text: str = ""
    error: str | None = None
    displays: list = field(default_factory=list)


class Kernel:
    def __init__(self):
        self._manager, self._client = start_new_kernel()

    def run(self, code):
        cell = self.finish(self.start(code))
        assert cell.error is None, cell.text
        return cell

    def start(self, code):
        return self._client.execute(code, stop_on_error=False)

    def finish(self, request):
        cell = Cell()
        while True:
            message = self._client.get_iopub_msg(timeout=60)
            if message["parent_header"].get("msg_id") != request:
                continue
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                cell.text += content["text"]
            elif kind == "error":
                cell.error, cell.text = content["ename"], cell.text + "\n".join(content["traceback"])
            elif kind == "display_data" and not content["transient"] and list(content["data"]) == ["text/plain"]:
                cell.text += content["data"]["text/plain"] + "\n"
            elif "data" in content:
                cell.displays.append(content["data"])
            elif kind == "status" and content["execution_state"] == "idle":
                return cell

    def interrupt(self):
        self._manager.interrupt_kernel()

    def restart(self, *, now=True):
        self._manager.restart_kernel(now=now)
        self._client.wait_for_ready(timeout=60)

    def close(self):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evalbench.models import requests
from tests.support.browser import Lab, chromium, offline_page
from tests.support.kernel import Kernel
from tests.support.langsmith import KEY, LangSmithStandIn
from tests.support.server import Server
from tests.support.suites import REPLY, write

pytest_plugins = ["pytester"]

# A shell's background job starts with SIGINT ignored, and the tests that interrupt would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_PROVIDER_VARIABLES = (
    "OPENAI_",
    "AZURE_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_",
    "AWS_",
    "XAI_",
    "DEEPSEEK_",
    "OPENROUTER_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "TYPESAFE_",
)


_SLOW_FIXTURES = {"browser", "kernel", "public_data", "pytester"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test gets its own folder and store, none of the developer's keys, and short back-offs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALBENCH_HOME", str(tmp_path / "store"))
    for name in [name for name in os.environ if name.startswith(_PROVIDER_VARIABLES)]:
        monkeypatch.delenv(name)
    # The clouds' SDKs would otherwise ask a metadata server for credentials.
    for name, value in {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "AWS_REGION": "us-east-1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setattr(requests, "FIRST_BACKOFF", 0.002)
    requests._limiter.cache_clear()  # A later test's server may get the same port.


@pytest.fixture
def server():
    server = Server()
    yield server
    server.close()


@pytest.fixture
def own_assets(tmp_path, monkeypatch):
    """Keeps the models that a test converts out of the developer's cache."""
    folder = tmp_path / "assets"
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder))
    return folder


@pytest.fixture
def kernel():
    kernel = Kernel()
    yield kernel
    kernel.close()


@pytest.fixture(scope="session")
def public_data():
    if "EVALBENCH_PUBLIC_DATA" not in os.environ:
        pytest.skip("EVALBENCH_PUBLIC_DATA is not set")
    return Path(os.environ["EVALBENCH_PUBLIC_DATA"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that can reach loopback only, and must end without a script error."""
    page = offline_page(browser)
    yield page
    page.context.close()
    assert page.errors == []


@pytest.fixture
def lab(page, tmp_path):
    lab = Lab(page, tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def smith(monkeypatch, tmp_path):
    monkeypatch.setattr("evalbench.connectors.langsmith.client.PAUSES", [0.01, 0.01])
    smith = LangSmithStandIn()
    monkeypatch.setenv("LANGSMITH_ENDPOINT", smith.server.root)
    monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
    monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(tmp_path / "no-profile.json"))
    yield smith
    smith.server.close()


@pytest.fixture
def agent(server):
    """A loopback agent that `suite/config.yaml` points at."""
    server.respond = lambda request: REPLY
    write("suite/config.yaml", {"adapter": "http", "endpoint": server.url})
    return server

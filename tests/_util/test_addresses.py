import pytest

import evalbench as eb


def exported_error(message):
    def task():
        raise OSError(message)

    exp = eb.run([{"n": 1}], task)
    back = eb.read_parquet(exp.to_parquet("a.parquet"))
    assert back == exp
    return back.df["error"][0].removeprefix("OSError: ")


@pytest.mark.parametrize(
    "message",
    [
        "Cannot connect to host acme:8000 ssl:default [Connect call failed ('fd00::ac3e', 8000, 0, 0)]",
        "HTTPSConnectionPool(host='llm.acme.com', port=443): Failed to resolve 'llm.acme.com'",
        'could not translate host name "acme" to address',
        "postgresql://me:pw@acme/db is down",
        "dial tcp acme.svc.cluster.local: refused",
    ],
)
def test_an_exported_error_names_no_host(message):
    error = exported_error(message)
    assert ("[address]" in error, "acme" in error, "ac3e" in error) == (True, False, False)


def test_other_text_stays():
    message = "In agent.py:12 at 10:30, version 1.2.3 of the host program set self.local_name to 3.5"
    assert exported_error(message) == message

import json
import traceback

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.endpoints import Endpoint, EndpointError, find_endpoint, list_endpoints
from luster.settings import settings_file
from luster.types import LusterError
from tests.stand_in import SILENCE, completion, stand_in

HELLO = [{"role": "user", "content": "Hello"}]
KEY = "sk-made-up-for-this-test"


def luster(*arguments):
    return CliRunner().invoke(main, ["endpoints", *arguments])


def test_endpoints_are_added_listed_and_removed_and_comments_are_kept(fresh_home):
    settings_file().write_bytes(
        b'\xef\xbb\xbf# Mine\r\n[endpoints.one]\r\nurl = "http://127.0.0.1:1/v1"\r\nmodel = "m"\r\n'
    )
    assert luster("add", "two.5", "--url", "http://127.0.0.1:2/v1/", "--model", "n").exit_code == 0
    listed = json.loads(luster("list", "--json").stdout)
    assert [(each["name"], each["url"][-5:]) for each in listed] == [("one", ":1/v1"), ("two.5", ":2/v1")]
    assert luster("remove", "two.5").exit_code == 0
    assert "# Mine" in settings_file().read_text()
    with pytest.raises(LusterError, match="There are: one"):
        find_endpoint("two.5")


@pytest.mark.parametrize(
    "line",
    [
        f'url = "http://127.0.0.1/v1"\napi_key = "{KEY}"',
        f'url = "http://127.0.0.1/v1"\nkey_variable = "{KEY}"',
        f'url = "http://me:{KEY}@127.0.0.1/v1"',
        f'url = "http://127.0.0.1/v1?key={KEY}"',
    ],
)
def test_a_key_among_the_settings_is_refused_and_not_repeated(fresh_home, line):
    settings_file().write_text(f'[endpoints.mine]\nmodel = "m"\n{line}\n')
    with pytest.raises(LusterError, match=r"settings.toml, \[endpoints.mine\]") as refusal:
        list_endpoints()
    assert KEY not in "".join(traceback.format_exception(refusal.value))


def test_the_openai_environment_reaches_no_other_host(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nauthorization: Bearer {KEY}")
    with stand_in(lambda request: "Hi") as server:
        assert Endpoint(url=server.url, model="m").chat(HELLO).content == "Hi"
        Endpoint(url=server.url, model="m", key_variable="OPENAI_API_KEY").chat(HELLO)
    assert KEY not in str(server.seen[0][0])
    assert server.seen[1][0]["Authorization"] == f"Bearer {KEY}"
    # No call is made here: `key` only reads the environment.
    addresses = ("https://api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.test/v1")
    assert [Endpoint(url=url, model="m").key() for url in addresses] == [KEY, "", ""]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((429, {"error": {"message": f"Slow down, {KEY}"}}), "rate limit"),
        ((401, {"error": {"message": f"Wrong key {KEY[:12]}"}}), "key"),
        ((500, "<h1>Oops</h1>"), "server error"),
        ((307, "", {"Location": "/elsewhere"}), "server error"),
        ((200, "<h1>A web page</h1>", {"Content-Type": "text/html"}), "server error"),
        ((200, {"choices": []}), "server error"),
        (completion(content=None, refusal="No."), "refused"),
        (SILENCE, "time-out"),
    ],
)
def test_a_failure_has_a_kind_and_never_quotes_the_key(monkeypatch, answer, kind):
    monkeypatch.setenv("MY_KEY", KEY)
    with stand_in(lambda request: answer) as server, pytest.raises(EndpointError) as failure:
        timeout = 0.2 if answer is SILENCE else 60
        Endpoint(url=server.url, model="m", key_variable="MY_KEY", retries=0, timeout=timeout).chat(HELLO)
    assert failure.value.kind == kind
    assert len(server.seen) <= 1
    assert KEY[:12] not in "".join(traceback.format_exception(failure.value))


def test_a_429_is_tried_again():
    answers = iter([(429, {}), (429, {}), "At last"])
    with stand_in(lambda request: next(answers)) as server:
        assert Endpoint(url=server.url, model="m").chat(HELLO).content == "At last"


def test_a_missing_key_is_named_before_any_call():
    with stand_in(lambda request: "Hi") as server, pytest.raises(EndpointError, match="NOT_SET"):
        Endpoint(url=server.url, model="m", key_variable="NOT_SET").chat(HELLO)
    assert not server.seen


def test_a_plain_endpoint_is_spared_what_it_would_refuse():
    with stand_in(lambda request: "Hi") as server:
        for plain in (False, True):
            Endpoint(url=server.url, model="m", plain=plain).chat(HELLO, temperature=0, tools=[])
    assert [set(request) - {"model", "messages"} for _, request in server.seen] == [
        {"temperature", "tools"},
        {"tools"},
    ]

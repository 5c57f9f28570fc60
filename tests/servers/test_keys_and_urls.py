import logging

import pytest
from engines import job_of
from hypothesis import given
from hypothesis import strategies as st
from stand_in_servers import Chat, HttpError, Sglang, Vllm

from pytest_thinkbudget.engine.backends.servers.address import ApiKey, is_loopback, parse_urls
from pytest_thinkbudget.errors import ThinkBudgetError

KEY = "made-up/secret-0123456789"
JOB = job_of(prompt="?", budgets=(0,))


@pytest.mark.parametrize("kind", [Vllm, Sglang, Chat])
def test_a_key_that_is_echoed_reaches_no_error_or_log(
    serve, engine, sweep, monkeypatch, caplog, kind
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("THINKBUDGET_API_KEY", f" {KEY}\r\n")
    server = serve(kind, key=KEY)
    source = engine(server)
    server.faults = ["400"]
    error = sweep(source, JOB)[0, 0].error
    assert "Bearer [API key]" in error
    assert "secret" not in f"{error} {source.info} {caplog.text}"


@pytest.mark.parametrize(("key", "answer"), [(KEY, "[API key]"), ("ollama", "ollama")])
def test_a_secret_is_taken_out_of_an_answer_and_a_placeholder_is_not(
    serve, engine, sweep, monkeypatch, key, answer
):
    monkeypatch.setenv("THINKBUDGET_API_KEY", key)
    server = serve(Chat)
    source = engine(server)
    server.says = key
    assert sweep(source, JOB)[0, 0].reply.answer == answer


@pytest.mark.parametrize("key", [KEY, KEY + "\nmore", KEY + "é"])
def test_a_wrong_key_is_not_quoted_even_in_part(serve, engine, monkeypatch, key):
    monkeypatch.setenv("THINKBUDGET_API_KEY", key)
    with pytest.raises(ThinkBudgetError, match="THINKBUDGET_API_KEY") as raised:
        engine(serve(Vllm, key="another"))
    assert "made-up" not in str(raised.value)


def test_openais_key_is_for_openai_alone(serve, engine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(Chat)
    engine(server)
    assert server.authorizations == {None}
    # Only the choice of header is looked at: nothing is sent.
    assert ApiKey("https://api.openai.com").headers() == {"Authorization": f"Bearer {KEY}"}
    for url in ("http://api.openai.com", "https://api.openai.com.example", "https://a.example"):
        assert ApiKey(url).headers() == {}


def test_redirects_and_proxies_do_not_take_a_key_elsewhere(serve, engine, monkeypatch):
    elsewhere = serve(Vllm)

    class Moved(Vllm):
        def answer(self, path, body):
            raise HttpError(307, "", {"Location": elsewhere.url + path})

    monkeypatch.setenv("THINKBUDGET_API_KEY", KEY)
    monkeypatch.setenv("http_proxy", elsewhere.url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ThinkBudgetError, match=f"moved to {elsewhere.url}"):
        engine(serve(Moved))
    assert not elsewhere.connections


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("http://me:secret@a.example", "saved with the run"),
        ("http://me:se,secret@a.example", "saved with the run"),
        ("http://a.example,http://b.example/v1?key=secret", "saved with the run"),
        ("http://a.example/#secret", "saved with the run"),
        (f"http://a.example/{KEY}/v1", "saved with the run"),
        ("http://a.example:secret", "number 1 is malformed"),
        ("http://a.example,secret:8080", "number 2 is malformed"),
        ("http://a.example http://secret.example", "number 1 is malformed"),
        ("http://[secret", "number 1 is malformed"),
        ("http://secret.example,HTTP://Secret.example/v1/", "number 2 repeats"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(monkeypatch, text, message):
    monkeypatch.setenv("THINKBUDGET_API_KEY", KEY)
    with pytest.raises(ThinkBudgetError, match=message) as raised:
        parse_urls(text)
    assert "secret" not in str(raised.value)


def test_urls_are_read_as_people_write_them():
    urls = parse_urls(" http://[::1]:80/v1/ ,\nhttps://a.example/api/v1,http://0.0.0.0:1,")
    assert urls == ["http://[::1]:80", "https://a.example/api", "http://0.0.0.0:1"]
    assert [is_loopback(url) for url in urls] == [True, False, True]


@given(st.text("ab1:/[]., \n@?é%"))
def test_any_text_is_a_list_of_urls_or_one_clear_error(text):
    try:
        urls = parse_urls("http://" + text)
    except ThinkBudgetError:
        return
    assert parse_urls(",".join(urls)) == urls

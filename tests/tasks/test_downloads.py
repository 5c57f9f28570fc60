import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_thinkbudget.errors import SuiteUnavailableError, ThinkBudgetError
from pytest_thinkbudget.tasks.benchmarks.sources import Source, read_source

DATA = b"rows\n" * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/dropped":
            return
        body = b"Please sign in" if self.path == "/portal" else DATA
        self.send_response({"/moved": 302, "/gone": 404}.get(self.path, 200))
        self.send_header("Location", "/data")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("THINKBUDGET_OFFLINE", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def read(server, path, folder=None):
    url = f"http://127.0.0.1:{server.server_port}{path}"
    return read_source(Source("rows.txt", url, hashlib.sha256(DATA).hexdigest()), folder)


def test_many_readers_at_once_download_once(server):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: read(server, "/moved"), range(6))) == [DATA] * 6
    assert server.requests == ["/moved", "/data"]


def test_a_torn_cache_is_downloaded_again(server, tmp_path):
    read(server, "/data")
    next(tmp_path.rglob("rows.txt")).write_bytes(DATA[:9])
    assert read(server, "/data") == DATA


def test_a_wrong_hash_is_an_error_and_nothing_is_kept(server, tmp_path):
    with pytest.raises(ThinkBudgetError, match="pinned SHA-256") as caught:
        read(server, "/portal")
    assert not isinstance(caught.value, SuiteUnavailableError)
    assert not list(tmp_path.rglob("rows.txt"))


def test_a_host_out_of_reach_is_tried_once_a_run(server, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_TESTRUNUID", "first")
    for path in ("/dropped", "/data"):
        with pytest.raises(SuiteUnavailableError, match=r"cannot reach.*--think-data=DIR"):
            read(server, path)
    assert server.requests == ["/dropped"]
    monkeypatch.setenv("PYTEST_XDIST_TESTRUNUID", "second")
    assert read(server, "/data") == DATA


def test_a_refusal_skips_with_its_status(server):
    with pytest.raises(SuiteUnavailableError, match="404"):
        read(server, "/gone")


def test_nothing_is_fetched_offline_or_with_a_data_folder(server, tmp_path, monkeypatch):
    with pytest.raises(SuiteUnavailableError, match=r"rows\.txt is missing"):
        read(server, "/data", tmp_path)
    (tmp_path / "rows.txt").write_bytes(b"my own")
    assert read(server, "/data", tmp_path) == b"my own"
    monkeypatch.setenv("THINKBUDGET_OFFLINE", "1")
    with pytest.raises(SuiteUnavailableError, match="THINKBUDGET_OFFLINE"):
        read(server, "/data")
    assert server.requests == []

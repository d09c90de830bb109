import http.client
import json
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from invented_class import invented_rows, scored, write_class
from quiz import GRADER

import grader
from grader.review.page import Page
from grader.review.server import serving

ROWS = invented_rows(20)


def fetch(address, path="", body=None, **headers):
    """`path` is taken from the page's address, unless it starts with a slash."""
    url = urlsplit(address)
    with closing(http.client.HTTPConnection(url.hostname, url.port, timeout=30)) as connection:
        headers = {"Content-Type": "application/json"} | headers
        data = None if body is None else json.dumps(body)
        connection.request(
            "POST" if data else "GET", path if path[:1] == "/" else url.path + path, data, headers
        )
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def call(address, name, **body):
    while "loading" in (reply := json.loads(fetch(address, f"api/{name}", body)[2])):
        pass
    return reply


def give(address, item, score):
    return call(address, "grade", keys=[item["key"]], revision=item["revision"], score=score)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with grader.Review(write_class(tmp_path_factory.mktemp("served"), ROWS)) as review:
        page = Page(review)
        with serving(page) as address:
            assert "loading" in fetch(address, "api/state", {})[2]
            page.prepare()
            yield address


def test_the_page_is_on_loopback_under_a_strict_policy(address):
    status, headers, text = fetch(address)
    assert (status, urlsplit(address).hostname) == (200, "127.0.0.1")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert "//" not in text


@pytest.mark.parametrize("path", ["/", "/api/state", "/static/main.js", "/wrong/api/state", "/%C3%A9/"])
def test_nothing_is_served_without_the_token(address, path):
    for body in (None, {}):
        status, _, text = fetch(address, path, body)
        assert status == 403
        assert urlsplit(address).path.strip("/") not in text


@pytest.mark.parametrize(
    "headers",
    [{"Host": "school.test"}, {"Host": "127.0.0.1:1"}, {"Origin": "http://school.test"}, {"Origin": "null"}],
)
def test_another_host_or_origin_is_refused_even_with_the_token(address, headers):
    assert fetch(address, "api/state", {})[0] == 200
    assert fetch(address, "api/state", {}, **headers)[0] == 403


def test_a_request_that_the_page_would_not_make_changes_nothing(address):
    item = call(address, "state")["item"]
    good = {"keys": [item["key"]], "revision": item["revision"], "score": 0}
    for change in ({"score": 7}, {"score": "0"}, {"keys": [10**6]}, {"keys": []}, {"row": 10**6}):
        assert fetch(address, "api/grade", good | change)[0] == 400
    assert fetch(address, "api/grade", good, **{"Content-Type": "text/plain"})[0] == 415
    assert fetch(address, "api/grade")[0] == 405
    assert call(address, "state")["progress"]["human_rows"] == 0


def test_names_and_early_suggestions_do_not_leave_the_server(address):
    assert "s0-" not in fetch(address, "api/state", {})[2] + fetch(address, "api/find", {})[2]
    item = call(address, "state", view={"names": True})["item"]
    assert item["students"][0].startswith("s0-")
    assert item["like"] and {one["suggestion"] for one in [item, *item["like"]]} == {None}
    assert {one["score"] for one in call(address, "find")["found"]} == {None}


def test_a_port_in_use_is_a_message(address):
    with pytest.raises(grader.GraderError, match="in use"), serving(None, urlsplit(address).port):
        pass


@contextmanager
def command(export):
    with subprocess.Popen(
        [*GRADER, "review", export, "--no-browser"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield (
                process,
                next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))),
            )
        finally:
            process.kill()


def test_a_killed_command_resumes_and_ctrl_c_writes_the_scored_file(tmp_path):
    export = write_class(tmp_path, ROWS)
    with command(export) as (_, first):
        graded = call(first, "state")["item"]
        after = give(first, graded, 0)
    with command(export) as (process, second):
        state = call(second, "state", view={"question": after["question"]})
        assert urlsplit(first).path != urlsplit(second).path
        assert (state["progress"]["human_rows"], state["item"]["response"]) == (1, after["item"]["response"])
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
        assert process.wait() == 0
    assert f"{state['progress']['review_rows']} answers still to review" in said
    assert not [text for _, _, text in ROWS if text in said]
    assert [row["response"] for row in scored(tmp_path).values() if row["status"] == "human"] == [
        graded["response"]
    ]


def test_an_answer_is_shown_without_an_editors_tags_and_stored_with_them(tmp_path):
    typed = "<p>It had <em>no</em> light&nbsp;\N{SUN WITH FACE}</p><p>a &lt; b</p>"
    with grader.Review(write_class(tmp_path, [["ann", "plant", typed]])) as review:
        page = Page(review)
        page.prepare()
        with serving(page) as address:
            item = call(address, "state")["item"]
            give(address, item, 2)
    assert item["response"] == "It had no light \N{SUN WITH FACE}\na < b"
    assert [scored(tmp_path)["ann", "plant"][name] for name in ("response", "score")] == [typed, "2"]


def test_the_benchmark_runs_on_a_tiny_class(tmp_path):
    write_class(folder := tmp_path / "istudio", ROWS).rename(folder / "train.csv")
    script = Path(__file__).parents[2] / "benchmarks" / "review_page.py"
    command = [sys.executable, script, tmp_path, tmp_path, "--answers", "40", "--grades", "15"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"\| 40( \| [\d.]+ s){2}( \| \d+ ms){4} \| [\d.]+ s", printed)

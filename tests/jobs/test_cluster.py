import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from quiz import ANSWERS, HEADER, QUESTIONS, grader, human_grades, many_answers, save

from grader.errors import GraderError
from grader.files import exclusive
from grader.jobs.folder import score_folder

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(tmp_path_factory.mktemp("dask")),
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as started:
        yield started


@pytest.fixture
def score(tmp_path, tiny_model):
    save(tmp_path / "in/small.csv", [HEADER, *ANSWERS])
    table = pa.table(list(zip(*many_answers(2400), strict=True)), names=HEADER)
    pq.write_table(table, tmp_path / "in/large.parquet", row_group_size=200)
    return partial(score_folder, tmp_path / "in", model=tiny_model, device="cpu")


def assert_equal_outputs(folder):
    for name in ("small.scored.csv", "large.scored.parquet"):
        assert (folder / "spread" / name).read_bytes() == (folder / "alone" / name).read_bytes()


def parts(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("spread/.*.parts/*.parquet")}


def test_a_cluster_writes_what_one_process_does_and_keeps_typed_grades(tmp_path, cluster, score):
    spread = partial(score, tmp_path / "spread", scheduler=cluster.scheduler_address)
    assert spread().by_question == score(tmp_path / "alone").by_question
    assert_equal_outputs(tmp_path)
    assert spread().up_to_date

    for path in tmp_path.glob("*/large.scored.parquet"):
        table = pq.read_table(path).drop_columns("human_score")
        pq.write_table(table.append_column("human_score", pa.array([None] * 2399 + [0.5])), path)
    spread(), score(tmp_path / "alone")
    assert_equal_outputs(tmp_path)
    assert human_grades(tmp_path / "spread/large.scored.parquet") == {("s799", "2"): 0.5}


def test_finished_parts_are_skipped_until_the_questions_change(tmp_path, cluster, score):
    spread = partial(score, tmp_path / "spread", scheduler=cluster.scheduler_address)
    edited = {
        name: replace(question, references=question.references[:1]) for name, question in QUESTIONS.items()
    }
    found = []
    with exclusive(tmp_path / "spread/large.scored.parquet"):
        for questions in (QUESTIONS, QUESTIONS, edited):
            with pytest.raises(GraderError, match="Another run"):
                spread(questions=questions)
            found.append(parts(tmp_path))
    assert found[0] == found[1]
    assert (len(found[0]), len(found[2])) == (12, 24)
    spread(questions=edited), score(tmp_path / "alone", questions=edited)
    assert_equal_outputs(tmp_path)
    assert not parts(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_worker_killed_midway_changes_nothing(tmp_path, cluster, score):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(score, tmp_path / "spread", scheduler=cluster.scheduler_address)
        while not (done := parts(tmp_path)):
            assert not running.done()
            time.sleep(0.002)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert len(done) < 12
        assert running.result().rows == 2404
    score(tmp_path / "alone")
    assert_equal_outputs(tmp_path)


def test_a_wrong_address_is_one_message(tmp_path, tiny_model, cluster, score):
    address = cluster.scheduler_address.replace("tcp", "tls")
    result = grader("score", tmp_path / "in", "--model", tiny_model, "--scheduler", address)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "Cannot reach a Dask scheduler" in result.stderr


def test_workers_on_one_machine_take_different_gpu_slots(tmp_path):
    from grader.jobs.cluster import claim_slot

    claimed = [claim_slot(tmp_path) for _ in range(3)]
    claimed[1][1].release()
    assert [slot for slot, _ in (*claimed, claim_slot(tmp_path))] == [0, 1, 2, 1]

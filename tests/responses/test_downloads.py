import gzip
import json
import zipfile

import pyarrow as pa
import pytest
from quiz import ANSWERS, HEADER, QUESTIONS, columns, csv_text, save

from grader.errors import GraderError
from grader.responses.reading import read_responses, write_table
from grader.tables.formats import may_hold_answers, table_name
from grader.tables.sheet import HEAD_ROWS

RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ANSWERS]
TEXT = csv_text([HEADER, *ANSWERS])


def read(path):
    return list(map(list, columns(read_responses(path, QUESTIONS), *HEADER)))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_a_zipped_or_gzipped_table_reads_the_same(tmp_path, suffix):
    write_table(pa.Table.from_pylist(RECORDS), tmp_path / f"t{suffix}")
    content = (tmp_path / f"t{suffix}").read_bytes()
    (tmp_path / f"r{suffix}.gz").write_bytes(gzip.compress(content))
    files = {f"quiz/r{suffix}": content, f"__MACOSX/quiz/._r{suffix}": b"\0", "readme.txt": "Hello"}
    assert read(tmp_path / f"r{suffix}.gz") == read(zipped(tmp_path / "r.zip", files)) == ANSWERS
    assert table_name(tmp_path / f"r{suffix}.gz") == tmp_path / f"r{suffix}"


def test_a_zipped_table_has_its_own_encoding(tmp_path):
    assert read(zipped(tmp_path / "r.zip", {"r.csv": TEXT.encode("utf-16")})) == ANSWERS


@pytest.mark.parametrize(
    ("files", "message"), [({"a.pdf": ""}, "holds no table"), ({"a.csv": TEXT, "b.csv": TEXT}, "2 tables")]
)
def test_an_archive_needs_exactly_one_table(tmp_path, files, message):
    with pytest.raises(GraderError, match=message):
        read(zipped(tmp_path / "r.zip", files))


def test_an_archive_that_is_cut_short_or_too_large_is_refused(tmp_path):
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(TEXT.encode())[:-20])
    (tmp_path / "cut.zip").write_bytes(zipped(tmp_path / "r.zip", {"r.csv": TEXT}).read_bytes()[:-20])
    for name in ("r.csv.gz", "cut.zip"):
        with pytest.raises(GraderError, match="not a whole archive"):
            read(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("r.csv", TEXT)
        archive.getinfo("r.csv").file_size = 3 << 29
    with pytest.raises(GraderError, match="limit of 1 GB"):
        read(tmp_path / "r.zip")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("value", [RECORDS, {"count": 4, "responses": RECORDS}])
def test_a_json_array_is_a_table(tmp_path, value, indent):
    (tmp_path / "r.json").write_text(json.dumps(value, indent=indent))
    assert read(tmp_path / "r.json") == ANSWERS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"response": "SECRET"', "line 2"),
        ('["SECRET"]', "not an array of objects"),
        ("[]", "is empty"),
        ("[" * 9999, "not a whole"),
    ],
    ids=range(4),
)
def test_other_json_is_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(GraderError, match=message) as raised:
        read(tmp_path / "r.json")
    assert "SECRET" not in str(raised.value)


def test_in_a_folder_only_json_and_archives_with_a_table_count(tmp_path):
    (tmp_path / "array.json").write_text(json.dumps(RECORDS, indent=2), encoding="utf-16")
    (tmp_path / "lines.json").write_text("\n".join(map(json.dumps, RECORDS)))
    (tmp_path / "settings.json").write_text(json.dumps({"steps": [{"a": 1}]}, indent=2))
    for name in ("t.csv.gz", "backup.tar.gz", "unpacked.csv"):
        (tmp_path / name).touch()
    for name, member in (("quiz", "q.csv"), ("photos", "a.png"), ("download", "unpacked.csv")):
        zipped(tmp_path / f"{name}.zip", {member: ""})
    found = sorted(path.name for path in tmp_path.iterdir() if may_hold_answers(path))
    assert found == ["array.json", "lines.json", "quiz.zip", "t.csv.gz", "unpacked.csv"]


@pytest.mark.parametrize("title", [["Biology quiz"], [], ["Course", "Biology"]])
@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_a_title_past_the_limit_is_named_as_the_cause(tmp_path, name, title):
    assert read(save(tmp_path / name, [*[title] * (HEAD_ROWS - 1), HEADER, *ANSWERS])) == ANSWERS
    with pytest.raises(GraderError, match="no header in its first 50 rows"):
        read(save(tmp_path / name, [title or ["Quiz"], *[title] * HEAD_ROWS, HEADER, *ANSWERS]))

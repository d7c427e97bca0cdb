import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from askrank.evaluation.annotations import LabelledQuery
from askrank.evaluation.runs import by_score, read_first_stage, write_run
from askrank.values.errors import InputError, StoreError

QUERIES = [LabelledQuery("q1", "a kite", {"a.jpg": 1}), LabelledQuery("q2", "a cow", {"a.jpg": 1})]
GALLERY = ["a.jpg", "x/b c.jpg", "d.mp4"]
MATRIX = [[0.5, 0.25, -1], [1, 2, 3]]
SCORES = {query.id: dict(zip(GALLERY, row, strict=True)) for query, row in zip(QUERIES, MATRIX, strict=True)}
RUN = "q1 Q0 a 1 .5 t\nq1 Q0 b%20c 2 .25 t\nq1 Q0 d 3 -1 t\nq2 Q0 d 1 3 t\nq2 Q0 b%20c 2 2 t\nq2 Q0 a.jpg 3 1 t\n"


@pytest.mark.parametrize(
    "text",
    [
        RUN,
        RUN.replace(" ", "\t"),
        ",a.jpg,x/b c.jpg,d.mp4\nq1,0.5,0.25,-1\nq2,1,2,3\n",
        "\ufeffScores;;;\r\n\r\nQUERY;D;A;B C\r\nq2;3;1;2\r\n;;;\r\nq1;-1;0.5;0.25\r\n",
    ],
)
def test_runs_and_tables(tmp_path, text):
    (path := tmp_path / "scores").write_bytes(text.encode())
    assert read_first_stage(path, QUERIES, GALLERY) == SCORES


def test_array(tmp_path):
    np.save(path := tmp_path / "scores.npy", np.array(MATRIX, dtype=np.float16))
    assert read_first_stage(path, QUERIES, GALLERY) == SCORES


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 2)), "Transpose"),
        (np.zeros(6), r"\(2, 3\) is needed"),
        (np.array([[0, 0, 0], [0, 0, np.nan]]), "'d.mp4' for 'q2' is nan"),
        (np.zeros((2, 3), dtype=object), "array of numbers"),
        (np.full((2, 3), "1"), "not real numbers"),
    ],
)
def test_bad_arrays(tmp_path, array, message):
    np.save(path := tmp_path / "scores.npy", array)
    with pytest.raises(InputError, match=message):
        read_first_stage(path, QUERIES, GALLERY)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RUN + "q3 Q0 a 1 1 t", "line 7: 'q3' is not a query"),
        (RUN + "q1 Q0 z 1 1 t", "line 7: 'z' is not in the gallery"),
        (RUN + "q1 Q0 a.jpg 1 1 t", "line 7: 'a.jpg' has a second score"),
        ("q1 Q0 a 1 NaN t", "line 1: the score of 'a' is 'NaN'"),
        ("q1 Q0 a 1 1 t", "no scores for 1 of the queries, such as 'q2'"),
        ("0.5,0.25,-1\n1,2,3\n", "line 1 is neither"),
        (",a,d\nq1,1,2\nq2,1,2\n", "'x/b c.jpg', have no column"),
        (",a,z,d\nq1,1,2,3\n", "line 1: 'z' is not in the gallery"),
        (";a;b c;d\nq1;0,5;2;3\n", "line 2: the score of 'a' is '0,5'"),
        (",a,b c,d\nq1,1,2\n", "line 2: the score of 'd' is ''"),
    ],
)
def test_bad_text(tmp_path, text, message):
    (path := tmp_path / "scores").write_text(text)
    with pytest.raises(InputError, match=message):
        read_first_stage(path, QUERIES, GALLERY)


def test_any_names_come_back_from_a_run_in_order(tmp_path):
    names = st.text(st.sampled_from('a é%20\t\n#,;"\u00a0\u2028\udcff'), min_size=1)

    @given(st.lists(names, min_size=1, max_size=6, unique=True))
    @example(["a b.jpg", "a%20b.jpg"])
    @example(["a,a,a", "a"])
    def check(order):
        write_run(path := tmp_path / "run", {"my%20q#0": order})
        assert [len(line.split()) for line in path.read_text(encoding="utf-8").splitlines()] == [6] * len(order)
        assert by_score(read_first_stage(path, [LabelledQuery("my%20q#0", "", {})], order)["my%20q#0"]) == order

    check()


def test_a_run_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"Cannot write the run .* is not a folder"):
        write_run(tmp_path / "file" / "run", {})

import json

import pytest
from PIL import Image

from askrank import Library, Reranker
from askrank.evaluation.annotations import read_benchmark
from askrank.evaluation.cases import Selection, prepare
from askrank.evaluation.trial import first_stage
from askrank.runtime.loop import run_sync
from askrank.values.errors import InputError

FILES = ["a.png", "b.png", "c.png"]


def labels(folder, *lines):
    path = folder / "labels.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize(
    ("direction", "orders"),
    [("text-to-media", [["b.png", "c.png"], FILES]), ("media-to-text", [["q2"], ["q2", "q1"]])],
)
def test_ignored_files_leave_only_that_querys_ranking(tmp_path, direction, orders):
    media = tmp_path / "media"
    media.mkdir()
    for name in FILES:
        Image.new("RGB", (32, 32)).save(media / name)
    scores = tmp_path / "scores.csv"
    scores.write_text("id,a.png,b.png,c.png\nq1,3,2,1\nq2,6,5,4\n")
    path = labels(
        tmp_path,
        {"query": "a dog", "relevant": "b.png", "ignore": ["a", "gone.png"], "parts": {"without": ["a cat"]}},
        {"query": "a cat", "relevant": "a.png", "ignore": None},
    )

    cases = run_sync(prepare(path, Library(media, Reranker()), Selection(direction=direction, first_stage=scores)))

    assert [case.order for case in cases.cases] == orders
    assert [[item.id for item in case.items] for case in cases.cases] == orders
    assert cases.missing == []
    assert first_stage(cases).ranks[0] == 1


def test_a_file_cannot_be_both_relevant_and_ignored(tmp_path):
    path = labels(tmp_path, {"query": "a dog", "relevant": "a.png", "ignore": "a"})
    with pytest.raises(InputError, match="line 1: 'a' is both relevant and ignored"):
        read_benchmark(path, FILES)

import ir_measures
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import RR, Success, nDCG

from askrank.evaluation.annotations import LabelledQuery
from askrank.evaluation.metrics import Metrics, Paired, first_relevant_rank, measure, ndcg, paired
from askrank.evaluation.runs import by_score, read_first_stage, write_run

GALLERY = [f"{stem}{number}.jpg" for stem in "aBé" for number in (1, 2, 10, 11, 20)]
items = st.sampled_from(GALLERY)
grades = st.dictionaries(items, st.integers(1, 3), min_size=1)
tied_scores = st.dictionaries(items, st.sampled_from([-1.0, 0.25, 0.5]), min_size=1)


def test_agrees_with_ir_measures_on_a_tied_run_and_on_the_run_that_we_write(tmp_path):
    @given(st.lists(st.tuples(grades, tied_scores), min_size=1, max_size=4))
    def check(cases):
        queries = [LabelledQuery(f"q{n}", "", relevant) for n, (relevant, _) in enumerate(cases)]
        lines = [f"q{n} Q0 {item} 0 {score} x\n" for n, case in enumerate(cases) for item, score in case[1].items()]
        (tied := tmp_path / "tied.run").write_text("".join(lines), encoding="utf-8")
        orders = {query: by_score(scores) for query, scores in read_first_stage(tied, queries, GALLERY).items()}
        write_run(written := tmp_path / "written.run", orders)
        ours = measure(list(orders.values()), queries, len(GALLERY))
        ranks = [first_relevant_rank(orders[query.id], query.relevant, len(GALLERY)) for query in queries]
        expected = {
            Success @ 1: ours.recall_1,
            Success @ 5: ours.recall_5,
            Success @ 10: ours.recall_10,
            nDCG @ 10: ours.ndcg_10,
            RR: sum(1 / rank for rank in ranks if rank <= len(GALLERY)) / len(ranks),
        }
        qrels = {query.id: query.relevant for query in queries}
        for path in (tied, written):
            run = list(ir_measures.read_trec_run(path.read_text(encoding="utf-8")))
            assert ir_measures.calc_aggregate(list(expected), qrels, run) == pytest.approx(expected)

    check()


def test_an_absent_answer_is_no_hit_even_in_a_tiny_gallery():
    queries = [LabelledQuery("q", "", {"a": 1})] * 3
    assert measure([["a"], ["a", "b"], ["b"]], queries, 3) == Metrics(2 / 3, 2 / 3, 2 / 3, 1, 2, 2 / 3)


def test_a_file_that_comes_twice_gains_once():
    assert ndcg(["a", "a"], {"a": 1}) == 1


def test_paired_counts_only_the_queries_that_changed():
    before, after = [False] * 8 + [True] * 21, [True] * 8 + [False] + [True] * 20
    assert paired(before, after) == Paired(8, 1, pytest.approx(2 * (1 + 9) / 2**9))
    assert paired(before, before) == Paired(0, 0, 1.0)

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.evaluation.annotations import Benchmark, LabelledQuery, read_benchmark, reverse
from askrank.values.errors import InputError

FILES = ["trip/a.jpg", "b.jpg", "c_1_5.mp4", "film_00.01.02.003-00.01.04.500.avi", "other.jpg"]
A, B, C, FILM, _ = FILES
TIMES = "\t00.01.02.003\t00.01.04.500" * 2
CAPTIONS = [
    LabelledQuery("a.jpg#0", "A kite", {A: 1}),
    LabelledQuery("a.jpg#1", '" Red " , high', {A: 1}),
    LabelledQuery("b.jpg#0", "A cow", {B: 1}),
]
OWN = Benchmark([LabelledQuery("q1", "a kite, red", {A: 1, B: 1}), LabelledQuery("q2", "a cow", {B: 1})], None, [])
PHOTOS = Benchmark(CAPTIONS, [A, B], [])
CLIP = Benchmark([LabelledQuery("c_1_5#0", "It runs.", {C: 1})], [C], [])
PARAGRAPH = Benchmark([LabelledQuery("c_1_5", "It runs. It stops.", {C: 1})], [C], [])
KARPATHY = {
    "images": [
        {"filename": "a.jpg", "split": "test", "sentences": [{"raw": "A kite"}]},
        {"filename": "b.jpg", "split": "train", "sentences": [{"raw": "A cow"}]},
        {"filename": "other.jpg", "split": "test", "sentences": []},
    ]
}
TABLES = {
    "plain": ('query,relevant\n"a kite, red",a\n"a kite, red",b.jpg\na cow,b.jpg\n', OWN),
    "flickr": (
        'image_name| comment_number| comment\na.jpg| 0| A kite\na.jpg|1|" Red " , high\nb.jpg| 0   A cow',
        PHOTOS,
    ),
    "msrvtt": ("key,vid_key,video_id,sentence\nret0,m0,c_1_5,It runs.\n", CLIP),
    "msvd": (
        "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"
        "c,1,5,7,clean,9,English,It runs.\nc,1,5,8,clean,9,German,Es rennt.\nc,1,5,9,clean,9,English,It stops.\n",
        PARAGRAPH,
    ),
}
SAMPLES = TABLES | {
    "jsonl": ('{"query": "a kite, red", "relevant": ["a", "b.jpg"]}\n{"query": "a cow", "relevant": "b"}\n', OWN),
    "token": ('a.jpg#0\tA kite\na.jpg#1\t" Red " , high\nb.jpg#0\tA cow\n', PHOTOS),
    "coco": (
        json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
                "annotations": [{"image_id": n, "caption": q.query} for n, q in zip([1, 1, 2], CAPTIONS, strict=True)],
            },
            indent=1,
        ),
        PHOTOS,
    ),
    "iiw": ('{"image/key": "c_1_5", "IIW": "It runs.", "IIW-P5B": "Not this."}\n', CLIP),
    "msrvtt json": (
        '{"videos": [{"video_id": "c_1_5", "split": "test"}],'
        '"sentences": [{"video_id": "c_1_5", "caption": "It runs."}]}',
        CLIP,
    ),
    "lsmdc": (
        f"{FILM[:-4]}{TIMES}\tHe waves.\n",
        Benchmark([LabelledQuery(f"{FILM[:-4]}#0", "He waves.", {FILM: 1})], [FILM], []),
    ),
    "msvd text": ("# A comment\n#\nc_1_5 It runs.\nc_1_5 It stops.\n", PARAGRAPH),
    "msvd json": ('[{"id": "c_1_5", "caption": ["It runs.", "It stops."]}]', PARAGRAPH),
    "didemo": (
        '[{"video": "c_1_5", "description": "It runs."}, {"video": "c_1_5", "description": "It stops."}]',
        PARAGRAPH,
    ),
    "activitynet": ('{"c_1_5": {"duration": 4, "sentences": ["It runs.", "  It stops."]}}', PARAGRAPH),
}


@pytest.fixture
def read(tmp_path):
    def read(content, files=FILES, **options):
        path = tmp_path / "labels"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return read_benchmark(path, files, **options)

    return read


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_clean_and_as_windows_saves_it(read, name):
    text, expected = SAMPLES[name]
    assert read(text) == expected
    assert read("\ufeff\r\n" + text.replace("\n", "\r\n\r\n")) == expected


@pytest.mark.parametrize("name", TABLES)
def test_a_title_and_a_header_in_capitals_change_nothing(read, name):
    text, expected = TABLES[name]
    header, rows = text.split("\n", 1)
    assert read(f"Our labels, second try\n\n{header.upper().replace('_', ' ')}\n{rows}") == expected


def test_any_table_that_a_spreadsheet_writes_is_read_back(read):
    texts = st.text('ab é,;|"', min_size=1).map(lambda text: " ".join(text.split())).filter(bool)

    @given(st.lists(texts, min_size=1, max_size=5, unique=True), st.sampled_from(",;\t|"))
    def check(queries, delimiter):
        rows = [["File", "Query", ""], ["", "", ""], *(["b", query, ""] for query in queries)]
        csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows(rows)
        assert [query.query for query in read(saved.getvalue()).queries] == queries

    check()


def test_judgements_are_read_as_spreadsheets_write_them(read):
    assert read("query,file,Label\nq,a,2E+00\nq,b,0.0\n").queries == [LabelledQuery("q1", "q", {A: 2})]
    assert read({"id": 7.0, "query": "q", "relevant": {"a": 2.0, "b": 0}}).queries == [LabelledQuery("7", "q", {A: 2})]


@pytest.mark.parametrize("name", ["grade", "is_relevant", "Judgement", "rating", "Correct?"])
@pytest.mark.parametrize(("right", "wrong"), [(1, 0), (True, False), ("Yes", "not relevant")])
def test_a_wrong_answer_is_never_counted_as_right(read, name, right, wrong):
    rows = [("a", right), ("b", wrong), ("other", right)]
    table = f"query,file,{name}\n" + "".join(f"q,{file},{grade}\n" for file, grade in rows)
    lines = "\n".join(json.dumps({"query": "q", "relevant": [file], name: grade}) for file, grade in rows)
    assert read(table).queries == read(lines).queries == [LabelledQuery("q1", "q", {A: 1, "other.jpg": 1})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query,file,Bewertung\nq,a,2\nq,b,0\n", "line 3: 'Bewertung' is '0'"),
        ("query,file,valid\nq,a,\nq,b,FALSE\n", "line 3: 'valid' is 'FALSE'"),
        ('{"query": "q", "relevant": "a"}\n{"query": "q", "relevant": "b", "ok": false}', "line 2: 'ok' is False"),
        ('{"query": "q", "relevant": ["a", "b"], "grades": [1, 0]}', "line 1: 'grades' is 0"),
        ('{"query": "q", "relevant": {"a": 1}, "grade": 0}', "'grade' and 'relevant' both give grades"),
    ],
)
def test_what_may_be_a_judgement_is_not_passed_over(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_columns_are_passed_over(read):
    table = ",query,file,image_id,width,comment,note done\n0,q,a,0,0,no,no\n1,q,b,1,640,too dark,yes\n"
    assert read(table).queries == [LabelledQuery("q1", "q", {A: 1, B: 1})]


def test_qrels_take_their_texts_from_topics(read, tmp_path):
    (topics := tmp_path / "topics").write_text("7\ta kite\n8\ta cow\n")
    qrels = "7 0 a 2\n7 0 my%20b.jpg 1\n7 0 gone 0\n8 0 a 0\n"
    expected = Benchmark([LabelledQuery("7", "a kite", {A: 2, "my b.jpg": 1})], None, [])
    assert read(qrels, [A, "my b.jpg"], topics=topics) == expected
    with pytest.raises(InputError, match="topics file"):
        read(qrels)
    with pytest.raises(InputError, match="line 1: the query '9' is not in"):
        read("9 0 a 1", topics=topics)


def test_a_split_sets_the_gallery_and_is_never_mixed_with_another(read):
    assert read(KARPATHY, split="Test") == Benchmark(CAPTIONS[:1], [A, "other.jpg"], [])
    for split in (None, "val"):
        with pytest.raises(InputError, match="Choose one of: test, train"):
            read(KARPATHY, split=split)
    with pytest.raises(InputError, match="no splits"):
        read(SAMPLES["token"][0], split="test")


def test_paragraphs_can_be_turned_on_and_off(read):
    assert [q.id for q in read(SAMPLES["didemo"][0], paragraphs=False).queries] == ["c_1_5#0", "c_1_5#1"]
    assert [q.query for q in read(SAMPLES["token"][0], paragraphs=True).queries] == ['A kite " Red " , high', "A cow"]


def test_a_missing_file_is_listed_and_other_ids_stay(read):
    assert read(SAMPLES["jsonl"][0], [B]) == Benchmark(OWN.queries[1:], None, ["a"])
    assert read(SAMPLES["token"][0], [B]) == Benchmark(CAPTIONS[2:], [B], ["a.jpg"])


@pytest.mark.parametrize(
    ("written", "files", "meant"),
    [
        ("a.jpg", ["x/a.jpg", "a.jpg"], "a.jpg"),
        (".\\x\\a.jpg", ["x/a.jpg", "y/a.jpg"], "x/a.jpg"),
        ("x/a", ["all/x/a.jpg", "all/y/a.jpg"], "all/x/a.jpg"),
        ("C:\\photos\\a.jpg", ["a.jpg"], "a.jpg"),
        ("IMG_1.JPG", ["img_1.jpg"], "img_1.jpg"),
        ("A", ["a.jpg", "A.jpg"], "A.jpg"),
        ("clip.avi", ["clip.mp4", "clip.jpg"], "clip.mp4"),
        ("caf\u00e9.jpg", ["cafe\u0301.jpg"], "cafe\u0301.jpg"),
    ],
)
def test_names_resolve(read, written, files, meant):
    assert read({"query": "q", "relevant": [written]}, files).queries[0].relevant == {meant: 1}


@pytest.mark.parametrize(
    ("written", "files", "message"),
    [
        (["a"], ["a.jpg", "a.png"], "could be 'a.jpg' or 'a.png'"),
        (["a.jpg"], ["x/a.jpg", "y/a.jpg"], "could be"),
        (["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], "would both be"),
        (["cats/1.jpg"], ["dogs/1.jpg"], "not in the media folder"),
        (["a.jpg"], ["a.mp4"], "not in the media folder"),
    ],
)
def test_names_are_not_guessed(read, written, files, message):
    with pytest.raises(InputError, match=message):
        read({"query": "q", "relevant": written}, files)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (f"b{TIMES}\tHe waves.\nb{TIMES}\tHe sits.\tcheck this\n", "line 2 is not a line of LSMDC"),
        ('\n// saved\n{"query": "q", "relevant": "b"}', "line 2: '// saved' begins no annotation format"),
        ('[{"video": "b"}, {"video": "b", "description": "x"}]', "record 1 has no 'description'"),
        ('{"title": 1}', "no annotation format"),
        ("[]", "no query to score"),
        ("file,query\nb,a cow, brown\n", "line 2 has 3 cells"),
        ('file,query\nb,a cow\nb,"a kite\na,a dog\n', "line 3: unexpected end"),
        ("file,query\n\nb,\n", "line 3 has no query"),
        ("query,file,relevant\nq,b,0\n", "line 1: the columns 'file' and 'relevant'"),
        ("query,file,grade\nq,b,high\n", "line 2: the grade is 'high'"),
        ("query,file,grade\nq,b,1\nq,b.jpg,2\n", "line 3: .* another grade"),
        ("query_id,query,file\n1,q,b\n1,r,b\n", "line 3: the id '1'"),
        ("query,file,split\nq,b,test\nr,b,\n", "line 3 is in no split"),
        ("video_id,sentence\nc_1_5,It runs.\nb,\n", "line 3 has no caption"),
        ('{"query": "q", "relevant": ["b"]}\n\n{"query": "r"}', "line 3 has no 'relevant'"),
        ('{"query": "q", "relevant": ["b"]}\n{"query": "r",}', "line 2: this is not valid JSON"),
        ('{"query": null, "relevant": ["b"]}', "line 1: 'query' holds None"),
        ('{"query": "q", "relevant": []}', "line 1: 'relevant' is empty"),
        ("a.jpg A kite\nb.jpg#0\tA cow\n", "line 1 is not a line of Flickr"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_reverse_asks_for_each_files_texts(read):
    benchmark = read("my a.jpg#0\tA kite\nmy a.jpg#1\tA toy\n", ["my a.jpg"])
    ids = ["my%20a.jpg#0", "my%20a.jpg#1"]
    assert reverse(benchmark) == Benchmark([LabelledQuery("my%20a.jpg", "my a.jpg", dict.fromkeys(ids, 1))], ids, [])


@pytest.mark.parametrize(
    ("sample", "file", "count", "start"),
    [
        ("MSRVTT_JSFUSION_test.csv", "video9771.mp4", 1, "a little girl does"),
        ("activitynet_val_1.json", "v_uqiMw7tQ1Cc.mkv", 1, "A weight lifting tutorial is given. The coach"),
        ("coco_captions_val2017.json", "val2017/000000252219.jpg", 5, "a person with a shopping cart"),
        ("didemo_test_data.json", "26292851@N04_4253489686_265c3c8051.mp4", 1, "someone kicks the bug"),
        ("flickr30k_results.csv", "1000092795.jpg", 5, "Two young guys"),
        ("flickr30k_results_20130124.token", "1000092795.jpg", 5, "Two young guys"),
        ("flickr30k_results_nospace.csv", "10082347.jpg", 5, "Young blond man"),
        ("iiw400_data.jsonl", "aar_test_04600.jpg", 1, "A close-up outdoor shot"),
        ("karpathy_dataset_flickr8k.json", "2513260012_03d33305cf.jpg", 5, "A black dog"),
        ("msvd_AllVideoDescriptions.txt", "-4wsuPCjDBc_5_15.avi", 1, "a squirrel is eating"),
        ("msvd_mlds_training_label.json", "IBgsLmDcL78_80_84.avi", 1, "A man slicing butter into a bowl. A man"),
    ],
)
def test_published_samples(data, sample, file, count, start):
    benchmark = read_benchmark(data / "annotations" / sample, [file, "other.jpg"])
    assert benchmark.gallery == [file]
    assert [query.relevant for query in benchmark.queries] == [{file: 1}] * count
    assert benchmark.queries[0].query.startswith(start)


@pytest.mark.parametrize(("name", "count"), [("flickr8k-dev", 1000), ("docci-dev", 227), ("msrvtt-dev", 250)])
def test_development_sets(data, name, count):
    benchmark = read_benchmark(data / name / "queries.jsonl", [path.name for path in (data / name / "media").iterdir()])
    assert (len(benchmark.queries), benchmark.missing) == (count, [])

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

from askrank import Reranker
from askrank.prompts.loader import Prompts
from askrank.values.errors import InputError


def test_exported_prompts_load_back_the_same_and_edits_survive_a_second_export(tmp_path):
    Prompts().export(tmp_path)
    assert Prompts().override(tmp_path).texts == Prompts().texts
    (tmp_path / "check_query.txt").write_text("Is it {query}?")
    assert Prompts().export(tmp_path) == []
    assert Prompts().override(tmp_path).fill("check_query", query="red") == "Is it red?"


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "Check_Query.TXT").write_bytes(b"\xef\xbb\xbfLook.\r\nIs it {query}?\r\n")
    assert Prompts().override(tmp_path).texts["check_query"] == "Look.\nIs it {query}?"
    (tmp_path / "Check_Query.TXT").write_text("Is it {query}?", encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        Prompts().override(tmp_path)


@pytest.mark.parametrize(
    "template",
    [
        "Is it {query}?",
        PromptTemplate.from_template("Is it {query}?"),
        ChatPromptTemplate([("user", "Is it {query}?")]),
    ],
)
def test_a_text_or_a_langchain_template(template):
    assert Prompts().override({"check_query": template}).fill("check_query", query="red") == "Is it red?"


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ({"chek": "x"}, "check_query"),
        ({"check_query": "Is it {qeury}?"}, "{qeury}"),
        ({"check_query": "Is it?"}, "needs the variable {query}"),
        ("no-such-folder", "no .txt prompts"),
    ],
)
def test_mistakes_are_reported_before_any_model_loads(prompts, message):
    with pytest.raises(InputError) as error:
        Reranker(model="hf:no/such-model", prompts=prompts)
    assert message in str(error.value)


@given(st.text(alphabet="{}$query media\\1"))
def test_a_value_stays_text(query):
    prompts = Prompts().override({"check_query": '{"a": 1} {{media}} {query}'})
    assert prompts.fill("check_query", query=query, media="picture") == '{"a": 1} {media} ' + query

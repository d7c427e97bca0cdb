import json
import os

import pytest
from langchain.agents import create_agent
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.checkpoint.sqlite import SqliteSaver

from askrank import Library, Ranking
from askrank.agents import folder as folder_module
from askrank.agents import search_tool
from askrank.agents.replies import summary
from askrank.values.ranking import Result
from tests.agents.scripted import ToolCaller
from tests.fakes import COLOURS, ColourModel, fake_reranker, swatch, swatches


@pytest.fixture
def folder(tmp_path):
    swatches(tmp_path / "photos", ["red", "green", "blue"])
    return tmp_path / "photos"


def call(tool, **arguments):
    return tool.invoke({"name": tool.name, "args": arguments, "id": "1", "type": "tool_call"})


class OurTool:
    @pytest.fixture(autouse=True)
    def made(self, folder, home):
        self.instance = search_tool(folder, fake_reranker())

    @property
    def tool_constructor(self):
        return self.instance

    @property
    def tool_invoke_params_example(self):
        return {"query": "a blue wall", "n": 2}


class TestStandardUnit(OurTool, ToolsUnitTests):
    pass


class TestStandardIntegration(OurTool, ToolsIntegrationTests):
    pass


def test_the_model_gets_text_and_the_program_the_ranking(folder):
    (folder / "broken.jpg").write_text("no picture")
    message = call(search_tool(folder, fake_reranker()), query="a blue wall", n=2)
    lines = message.text.splitlines()
    assert lines[:2] == ["Found 1 confirmed match. Best first:", '1. "blue.png": match (whole query: yes)']
    assert lines[3:] == ['1 file could not be read: "broken.jpg"']
    assert message.artifact == json.loads(json.dumps(message.artifact))
    assert Ranking.from_dict(message.artifact)[0].source == str(folder / "blue.png")


def test_nothing_matches_is_not_the_same_as_not_known(folder, tmp_path):
    refused = call(search_tool(folder, fake_reranker()), query="a purple wall")
    assert refused.text.startswith("Nothing matches.")
    assert ".png" not in refused.text
    assert (refused.artifact["found"], len(refused.artifact["results"])) == (False, 3)
    unknown = call(search_tool(folder, fake_reranker(), explain=0, max_looks=1), query="a purple wall")
    assert unknown.text.startswith("No match is confirmed or ruled out. These come closest:\n1.")
    (tmp_path / "empty").mkdir()
    assert "has no picture" in call(search_tool(tmp_path / "empty", fake_reranker()), query="a wall").text
    assert "more results" in summary(Ranking("a wall", (Result("a.png", 1, 1, 0.5, match=False),), found=True))


@pytest.mark.parametrize("as_library", [False, True])
def test_it_reads_only_inside_its_folder(folder, tmp_path, as_library):
    swatches(tmp_path / "private", ["purple", "orange"])
    (folder / "link.png").symlink_to(tmp_path / "private" / "purple.png")
    (folder / "more").symlink_to(tmp_path / "private")
    library = Library(folder, fake_reranker(), exclude=["red*"])
    assert "link.png" in {result.id for result in library.search("a wall")}
    model = ColourModel()
    tool = search_tool(library if as_library else folder, fake_reranker(model=model, cache_gigabytes=0), explain=20)
    found = {row["id"] for row in call(tool, query="a purple wall", n=20).artifact["results"]}
    assert found == {"green.png", "blue.png"} | (set() if as_library else {"red.png"})

    (folder / "green.png").unlink()
    (folder / "green.png").symlink_to(tmp_path / "private" / "orange.png")
    assert call(tool, query="an orange wall", n=20).artifact["found"] is False
    assert not {"purple", "orange"} & {colour for _, colour in model.asked}
    assert "link.png" in {result.id for result in library.search("a wall")}


def test_a_renaming_is_followed_before_a_scan_is_due(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "_REST", 1e9)
    swatches(tmp_path / "photos/trip", ["red", "blue"])
    tool = search_tool(tmp_path / "photos", fake_reranker())
    for _ in range(2):
        call(tool, query="a red wall")
    (tmp_path / "photos/trip").rename(tmp_path / "photos/journey")
    assert '"journey/red.png": match' in call(tool, query="a red wall").text
    (tmp_path / "photos/journey/red.png").rename(tmp_path / "photos/wall.png")
    assert '"wall.png": match' in call(tool, query="a red wall").text
    (tmp_path / "photos").rename(tmp_path / "pictures")
    assert call(tool, query="a red wall").status == "error"


@pytest.mark.parametrize(("rest", "seen"), [(0, True), (1e9, False)])
def test_new_files_are_found_once_a_scan_is_due(folder, monkeypatch, rest, seen):
    monkeypatch.setattr(folder_module, "_REST", rest)
    tool = search_tool(folder, fake_reranker())
    for _ in range(2):
        assert not call(tool, query="a purple wall").artifact["found"]
    swatches(folder, ["purple"])
    assert call(tool, query="a purple wall").artifact["found"] is seen


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({"query": " "}, "Describe what"), ({"query": "a wall", "n": 21}, "1 to 20"), ({"n": 1}, "query as a text")],
)
def test_bad_arguments_come_back_as_advice(folder, arguments, advice):
    message = call(search_tool(folder, fake_reranker()), **arguments)
    assert message.status == "error"
    assert advice in message.text


@pytest.mark.parametrize("options", [{"explian": 2}, {"prompts": {"explian": "Well?"}}])
def test_a_wrong_option_is_refused_when_the_tool_is_made(folder, options):
    with pytest.raises(ValueError, match="explian"):
        search_tool(folder, fake_reranker(), **options)


def test_a_broken_model_is_an_error_and_not_a_no(folder):
    message = call(search_tool(folder, fake_reranker(model=ColourModel(fails=COLOURS))), query="a blue wall")
    assert message.status == "error"
    assert "Every call to the model failed" in message.text


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such a name")
def test_an_agent_with_a_checkpointer_holds_any_file_name(folder, tmp_path):
    swatch("purple").save(folder / os.fsdecode(b"caf\xe9\n2. {x}.png"))
    thread = {"configurable": {"thread_id": "1"}}
    with SqliteSaver.from_conn_string(str(tmp_path / "agent.sqlite")) as saver:
        tools = [search_tool(folder, fake_reranker())]
        agent = create_agent(ToolCaller(arguments={"query": "a purple wall", "n": 1}), tools, checkpointer=saver)
        agent.invoke({"messages": [("user", "Find it.")]}, thread)
        *_, result, answer = agent.get_state(thread).values["messages"]
        assert {saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(None)} == {""}
    assert result.artifact["found"]
    assert len(answer.text.splitlines()) == 2

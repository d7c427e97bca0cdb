"""The graph's state. Its channels hold plain JSON values, and nodes see them as these types."""

import operator
import re
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Annotated, Any, NotRequired, Required, TypeAlias

from langgraph.channels import EphemeralValue
from pydantic import BaseModel, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # before Python 3.12, pydantic makes no schema from typing's

from askrank.values.candidate import CandidateRef, FirstStage, Skipped
from askrank.values.errors import InputError
from askrank.values.ranking import Evidence, Region, Skeletons
from askrank.values.weights import FitKey, FusionParams

Update: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class ParsedQuery:
    """What a text asks for."""

    subject: str
    """The text without a request's frame, such as "find me photos of"."""
    is_question: bool = False
    phrases: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Words that a picture cannot settle."""
    readable: bool = True
    """Whether it is in a language that the models read."""
    skeleton: tuple[Evidence, ...] = ()
    """The `mmi` recipe's answers about it."""


@dataclass(frozen=True)
class Question:
    text: str
    phrase: str | None = None
    """The key phrase that it is about. A closed question without one is about the whole query."""
    closed: bool = True
    about: str | None = None
    """When texts are ranked, the one that it was written for."""
    media: str | None = None
    """If its words suit only a "picture" or only a "video"."""


@dataclass(frozen=True)
class Look:
    """What was learned about one candidate."""

    evidence: tuple[Evidence, ...] = ()
    signals: dict[str, float] = field(default_factory=dict)
    description: str = ""
    skeletons: Skeletons | None = None
    regions: tuple[Region, ...] = ()
    failed: str | None = None
    unreadable: str | None = None

    def with_signals(self, signals: dict[str, float]) -> "Look":
        return replace(self, signals=self.signals | signals)


@dataclass(frozen=True)
class Plan:
    """What the shortlist decided. The counts are from the top of `State.items`."""

    setup: FitKey = field(default_factory=FitKey)
    contenders: int = 0
    looks: int = 0
    weights: FusionParams = field(default_factory=FusionParams)
    options: dict[str, Any] = field(default_factory=dict)
    """The call's own options, which later nodes see in their settings and prompts."""
    explained: int = 0
    """How many of the best results get evidence for each key phrase."""
    detailed: int = 0
    """How many candidates are asked about the key phrases in their first look."""


class Input(TypedDict, total=False):
    """A candidate is a path, a data URI, or a dict with the fields of `CandidateRef`."""

    query: Required[str]
    candidates: Required[Annotated[list[Any], EphemeralValue]]
    first_stage: NotRequired[Annotated[FirstStage | None, EphemeralValue]]
    options: NotRequired[Annotated[dict[str, Any], EphemeralValue]]


class Output(TypedDict):
    ranking: dict[str, Any]
    """The fields of a `Ranking`, which `Ranking.from_dict` reads."""


_QUESTIONS = TypeAdapter(list[Question | str])
_OPEN = re.compile(r"\s*(what|which|who|whose|where|when|why|how|describe)\b", re.IGNORECASE)


def _replace_questions(old: list[Any], new: Any) -> Any:
    """A person's edit may hold plain texts. One that was there already stays the question that it was."""
    try:
        given = _QUESTIONS.validate_python(new)
    except ValidationError:
        raise InputError("The questions must be a list of texts, or of dicts with the fields of Question.") from None
    known = {question["text"]: Question(**question) for question in old}
    questions = [known.get(q, Question(q, closed=not _OPEN.match(q))) if isinstance(q, str) else q for q in given]
    if not all(question.text.strip() for question in questions):
        raise InputError("One of the questions is empty. Write it, or leave it out.")
    return plain(questions)


class State(BaseModel):
    query: str = ""
    # These three last for one step only, so that a thread's next run never inherits them.
    candidates: Annotated[list[Any], EphemeralValue] = []
    first_stage: Annotated[FirstStage | None, EphemeralValue] = None
    options: Annotated[dict[str, Any], EphemeralValue] = {}

    items: list[CandidateRef] = []
    """The readable candidates, in the first stage's order."""
    skipped: list[Skipped] = []
    plan: Plan = Plan()
    readings: dict[str, ParsedQuery] = {}
    """By text: the query, or each of the texts that are ranked."""
    questions: Annotated[list[Question], _replace_questions] = []
    looks: Annotated[dict[str, Look], operator.or_] = {}
    """By place in `items`."""
    models: Annotated[dict[str, str], operator.or_] = {}
    dropped: list[dict[str, str]] = []
    """The Uncertain answers."""
    notes: list[str] = []
    ranking: dict[str, Any] = {}

    def text_of(self, item: CandidateRef) -> str:
        return self.query if item.text is None else item.text

    def questions_for(self, item: CandidateRef) -> list[Question]:
        return [q for q in self.questions if q.about in (None, item.text) and q.media in (None, item.media)]

    def task(self, index: int) -> "Task":
        """The first look at one candidate."""
        item = self.items[index]
        questions = self.questions_for(item)
        about_the_whole = [question for question in questions if question.phrase is None]
        return Task(
            key=str(index),
            item=item,
            reading=self.readings[self.text_of(item)],
            questions=questions if index < self.plan.detailed else about_the_whole or questions,
            contender=self.plan.contenders > 1 and index < self.plan.contenders,
            plan=self.plan,
        )

    def seen(self) -> dict[str, tuple[CandidateRef, Look]]:
        """The candidates that were looked at without failure, by their key in `looks`."""
        good = sorted(int(key) for key, look in self.looks.items() if not look.failed and not look.unreadable)
        return {str(place): (self.items[place], self.looks[str(place)]) for place in good}


class Task(BaseModel):
    """What the answer step gets for one candidate."""

    key: str
    item: CandidateRef
    reading: ParsedQuery
    questions: list[Question]
    contender: bool
    plan: Plan


def plain(value: Any) -> Any:
    """As dicts, lists and scalars, which any checkpointer can hold."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return float(value)  # numpy's are a subclass
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, dict) or is_dataclass(value) or isinstance(value, BaseModel):
        return {key: plain(part) for key, part in (value if isinstance(value, dict) else vars(value)).items()}
    return value

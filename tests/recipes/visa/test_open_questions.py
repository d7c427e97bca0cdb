import json

import pytest

from askrank.recipes.visa.write_open_questions import valid_questions

QUESTIONS = [
    'What does the "ONE WAY" sign point at?',
    "Who stands by St. Paul's at 10:30?",
    'Who holds the "Why?" poster?',
    'What are "A", "B" and the caf\u00e9 sign made of?',
    "In the 3.5 m pool, who swims?",
]
LAYOUTS = {
    "line": " ".join,
    "label": lambda questions: "Questions: " + " ".join(questions),
    "sentence": lambda questions: "Here they are. " + " ".join(questions),
    "numbered": lambda questions: "".join(f"{n}. {question}\n" for n, question in enumerate(questions, 1)),
    "bold": lambda questions: "".join(f"- **Question {n}:** {question}\n" for n, question in enumerate(questions)),
    "quoted": lambda questions: ", ".join(f'"{question}"' for question in questions),
    "json": lambda questions: json.dumps({"questions": questions}),
    "cut json": lambda questions: json.dumps({"questions": [*questions, "What is cut?"]}, indent=1)[:-12],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("first", range(len(QUESTIONS) - 1))
def test_a_question_keeps_its_quotes_dots_and_colons(layout, first):
    questions = QUESTIONS[first:] + QUESTIONS[:first]
    assert valid_questions(LAYOUTS[layout](questions), "a street") == questions


def test_json_whose_inner_quotes_are_not_escaped():
    assert valid_questions(f'{{"questions": ["Describe it", "{QUESTIONS[0]}"]}}', "a street") == QUESTIONS[:1]

"""A made-up run, with every kind of thing that a view shows."""

from dataclasses import replace

from askrank.trace.record import Run
from askrank.values.candidate import Skipped
from askrank.values.events import Finished, Started
from askrank.values.plain import to_json
from askrank.values.ranking import Evidence, Ranking, Region, Result, Skeletons
from askrank.values.steps import Call, Step

QUERY = "a cat with green eyes"
START = 1_800_000_000.0
MODEL = "hf:example/model"


def evidence(*log_odds):
    def one(phrase, value):
        answer = "Uncertain" if abs(value) < 0.8 else "yes" if value > 0 else "no"
        return Evidence(f"Does it show {phrase or QUERY}?", answer, answer == "Uncertain", phrase, value)

    return tuple(map(one, ("a cat", "green eyes", None), log_odds))


def ranking(sources=("cat.png", "cup.png", "rocket.png", "clip.mp4")):
    skeletons = Skeletons(
        (Evidence("Who is there?", "A cat with green eyes."),),
        (Evidence("What is seen?", "Two cats in a catalogue."), Evidence("Where?", "Uncertain", True)),
        ("cat",),
    )
    regions = (Region("cat", (0.1, 0.2, 0.6, 0.9), 0.8),)
    first = Result(
        "pets/cat.png",
        1,
        3,
        0.91,
        True,
        evidence=evidence(4.2, 0.3, 2.5),
        details=to_json({"skeletons": skeletons, "regions": regions}),
    )
    second = Result("cup.png", 2, 1, 0.34, False, evidence=evidence(-3.1, -1.2, -2.0))
    results = (
        replace(first, signals={"encoder": 8.1, "check": 2.5}, parts={"encoder": -0.25, "check": 1.5}),
        replace(second, signals={"encoder": 9.0, "check": -2.0}, parts={"encoder": 0.25, "check": -1.5}),
        Result("rocket.png", 3, 2, 0.2, failed="the server answered 500"),
        Result("clip.mp4", 4, 4, 0.05, start=0.0, end=1.5),
    )
    phrases = Call(MODEL, "write", f"List the key phrases.\nCaption: {QUERY}", "a cat; green eyes", None, 40, 6, 0.2)
    check = Call(MODEL, "check", "Does it show a cat?", "yes", 4.2, 80, 0, 0.4, cached=True)
    broken = Call(MODEL, "check", "Does it show a cat?", "", seconds=0.5, retries=3, error="the server answered 500")
    dropped = [{"id": "pets/cat.png", "question": "Does it show green eyes?", "answer": "Uncertain"}]
    steps = (
        Step("shortlist", START, 0.01, input={"candidates": 4}, output={"contenders": ["cup.png", "pets/cat.png"]}),
        Step("extract_phrases", START + 0.01, 0.2, output={"phrases": ["a cat", "green eyes"]}, calls=(phrases,)),
        Step("answer", START + 0.21, 0.4, "pets/cat.png", calls=(check,)),
        Step("answer", START + 0.21, 0.5, "rocket.png", calls=(broken,)),
        Step("drop_uncertain", START + 0.71, 0.001, output={"dropped": dropped}),
        Step("fuse", START + 0.72, 0.002),
    )
    return Ranking(
        QUERY,
        tuple(replace(result, source=str(source)) for result, source in zip(results, sources, strict=True)),
        seconds=0.73,
        skipped=(Skipped("broken.jpg", "it is cut short"),),
        failed=(Skipped("rocket.png", "the server answered 500"),),
        looks=3,
        found=True,
        weights={"encoder": 0.55, "check": 0.67},
        models={"model": f"{MODEL}@1"},
        notes=("These weights are not fitted to this model.",),
        steps=steps,
    )


def run(ranking, name="first"):
    return Run(name, (Started(ranking.query, START, {"recipe": "verify"}), *ranking.steps, Finished(ranking)))


def saying(text, source=""):
    """A run with `text` in every place that a user or a model can fill."""
    said = Evidence(text, text, phrase=text)
    result = Result(
        text, 1, 2, 0.5, evidence=(said,), failed=text, signals={text: 1.0}, parts={text: 1.0}, source=str(source)
    )
    details = {"skeletons": Skeletons((said,), (said,), (text,)), "regions": [Region(text, (0, 0, 1, 1), 1)]}
    result = replace(result, details=to_json(details))
    output = {text: text, "dropped": [{"id": text, "question": text, "answer": text}]}
    step = Step(text, START, 1.0, text, {text: text}, output, (Call(text, "write", text, text),), text)
    skipped = (Skipped(text, text),)
    return run(Ranking(text, (result,), skipped=skipped, models={text: text}, notes=(text,), steps=(step,)))

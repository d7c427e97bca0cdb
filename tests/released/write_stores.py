"""A program that the released askrank runs, in a folder with its own tests, to write one of each stored format.

python write_stores.py FOLDER, with ASKRANK_HOME set
"""

import json
import sys
from functools import partial
from pathlib import Path

from askrank.tools.loop import run_sync
from tests.nodes.mmi.scripted import ColourDetector, WordEmbedder

import askrank
from askrank import Library, Reranker
from askrank.evaluation import calibration, cases, tuning
from tests import fakes, tiny
from tests.library.swatches import film

assert Path(askrank.__file__).is_relative_to(Path.cwd()), "this must run the released code"
folder = Path(sys.argv[1])
photos = fakes.swatches(folder / "photos")
fakes.swatches(folder / "media", ["red", "green"])
film(folder / "media" / "clip.mp4", ["blue", "blue"])
model = "hf:" + tiny.save("smolvlm", folder / "model")
expected = {}

# The index, and a trace.
library = Library(folder / "media", fakes.fake_reranker(trace=folder / "trace.jsonl"))
expected["search"] = library.search("a blue wall").to_dict()

# Descriptions in the cache, as a processor without int8 and this one write them.
for precision in ("float32", "auto"):
    describer = fakes.fake_reranker(model=model, recipe="visa", precision=precision, description_tokens=6)
    photo = photos[0 if precision == "auto" else 1]
    steps = describer.rerank("red", [photo]).steps
    expected[photo] = next(c.reply for step in steps for c in step.calls if c.prompt.startswith("Describe"))

# Fitted weights.
labels = [{"query": f"{colour} {word}", "relevant": [f"{colour}.png"]} for colour in fakes.COLOURS for word in "abcd"]
(folder / "queries.jsonl").write_text("\n".join(map(json.dumps, labels)))
library = Library(folder / "photos", fakes.fake_reranker())
labelled = run_sync(cases.prepare(folder / "queries.jsonl", library, cases.Selection()))
[fitted] = run_sync(calibration.calibrate(labelled.cases, library.reranker, 3))
calibration.keep(fitted, library.reranker, folder / "weights.json")
expected["weights"] = fitted.weights.fusion

# An adapter.
roles = {"encoder": fakes.ColourEncoder(), "detector": ColourDetector(), "embedder": WordEmbedder()}
make = partial(Reranker, model=model, precision="float32", answer_tokens=4, cache_gigabytes=0, **roles)
few = run_sync(cases.prepare(folder / "queries.jsonl", library, cases.Selection(sample=7)))
run_sync(tuning.tune(few, make, tuning.Course(epochs=1, rate=0.01), folder / "adapter"))
for name, adapter in {"untuned": None, "tuned": folder / "adapter"}.items():
    expected[name] = make(adapter=adapter).rerank("red", photos[:1])[0].evidence[0].log_odds

(folder / "expected.json").write_text(json.dumps(expected))

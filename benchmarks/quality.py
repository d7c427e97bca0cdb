"""The checks of ranking that `askrank eval` does not make by itself.

    python -m benchmarks.quality DATA verdict keywords requests moments

DATA holds flickr8k-dev, docci-dev and msrvtt-dev.
"""

import asyncio
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import av

from askrank import Library
from askrank.evaluation.cases import Selection, prepare
from askrank.evaluation.trial import first_stage, rank_all, run_trial
from benchmarks.development_sets import lines

# Model-written, for a folder of people, dogs and sports.
UNRELATED = """a printed circuit board|a bowl of ramen|a submarine|an x-ray of a hand|a giraffe eating leaves|\
a spreadsheet on a monitor|a volcano erupting at night|a chess set|a sewing machine|a jellyfish in an aquarium|\
an astronaut on the moon|a stack of pancakes with syrup|a wind turbine in a field|a grand piano in an empty hall|\
a panda|a microscope in a laboratory|a pineapple|a satellite photo of a hurricane|a steam locomotive on a bridge|\
a dentist's chair|a lighthouse in a storm|a beehive|penguins on an ice floe|a washing machine|a cactus in bloom"""
NEAR_MISSES = """a dog driving a bus|a dog riding a skateboard|a dog reading a newspaper|a dog playing the piano|\
a cat catching a frisbee|a green dog on the grass|a dog wearing a wedding dress|a baby riding a motorcycle|\
a man surfing with a goat|a horse swimming in a pool|a girl riding an ostrich|a boy climbing a skyscraper|\
a dog chasing a zebra|a man skiing in the desert|a nun playing basketball|a monkey riding a bicycle|\
children playing with a tiger|a dog sitting at a computer|a woman juggling on a surfboard|a robot playing soccer|\
a pig running on the beach|a dog flying a kite|a man rock climbing in a tuxedo|a bear on a playground slide|\
a dog carrying an umbrella in the snow"""
# Model-written too. None of the short ones was used in choosing the verdict's constants.
SHORT_ABSENT = """a lawnmower|a walrus|a trombone|an igloo|a parachute|a gorilla|a telescope|a forklift|a chameleon|\
a cello|sumo|a hedgehog|a helicopter|a glacier|a tortoise|a xylophone|a blender|a koala|a cable car|billiards|\
a dolphin|a wheelbarrow|a waffle|an ostrich|a hammock|a rocket launch|calligraphy|a snail|a tank|a vineyard"""
SHORT_IN_CLIPS = """a hairdresser|football|a starfish|a protest|a press conference|a monkey|a princess|a parking lot|\
a hospital|a barbecue|a roast duck|magnets|masks|a bus stop|an office|sunglasses|a cathedral|a gun|a medal|a zombie|\
a piano|a restaurant|a ski resort|a globe|a brick wall|kidney beans|a tuxedo|chicken|pancakes|a cartoon plane"""
FRAMES = ["find me photos of {}", "Can you show me a picture of {}?", "I'm looking for {}", "Which photo shows {}?"]


async def labelled(folder, name="queries.jsonl", sample=None):
    library = Library(folder / "media")
    return library, await prepare(folder / name, library, Selection(sample=sample))


async def verdict(data):
    """Absent subjects: model-written lists, and other collections' queries."""
    absent = {"unrelated subjects": UNRELATED.split("|"), "short absent subjects": SHORT_ABSENT.split("|")}
    queries = {
        name: [one["query"] for one in lines(data / f"{name}-dev/queries.jsonl")] for name in ("docci", "flickr8k")
    }
    keywords = [one["query"] for one in lines(data / "flickr8k-dev/keywords.jsonl")]
    for name, lists in {
        "flickr8k-dev": {
            "short present subjects": keywords,
            **absent,
            "near misses": NEAR_MISSES.split("|"),
            "long descriptions of docci-dev": queries["docci"][::8],
        },
        "docci-dev": {"captions of flickr8k-dev": queries["flickr8k"][::25]},
        "msrvtt-dev": {"short present subjects": SHORT_IN_CLIPS.split("|"), **absent},
    }.items():
        library = Library(data / name / "media")
        for kind, subjects in lists.items():
            rankings = await asyncio.gather(*map(library.asearch, subjects))
            wrong = [ranking.query[:40] for ranking in rankings if bool(ranking.found) is not ("present" in kind)]
            looks = fmean(ranking.looks for ranking in rankings)
            print(f"{name}: right for {len(rankings) - len(wrong)} of {len(rankings)} {kind}, at {looks:.1f} looks")
            print(f"  Not for {wrong}", flush=True)


async def keywords(data):
    library, cases = await labelled(data / "flickr8k-dev", "keywords.jsonl")
    trial = await run_trial(cases, library.reranker)
    print(f"nDCG@10: {first_stage(cases).metrics.ndcg_10:.3f} by the encoder, {trial.metrics.ndcg_10:.3f} reranked")
    print(f"at most {max(ranking.looks for ranking in trial.rankings)} looks a query")
    for only in (False, True):
        rankings = await rank_all(cases.cases, library.reranker, {"limit": 10, "only_matches": only}, None)
        right = [r.id in case.labelled.relevant for case, k in zip(cases.cases, rankings, strict=True) for r in k]
        print(f"only_matches={only}: {sum(right)} of {len(right)} results are right, {fmean(right):.1%}")


async def requests(data):
    library, cases = await labelled(data / "flickr8k-dev")

    def recast(number, case):
        caption = case.labelled.query.rstrip(" .")
        return FRAMES[number % len(FRAMES)].format(caption[0].lower() + caption[1:])

    recalls = []
    for queries in ([case.labelled.query for case in cases.cases], [recast(*pair) for pair in enumerate(cases.cases)]):
        some = [
            replace(case, query=query, items=await library.afirst_stage(query, 20))
            for case, query in zip(cases.cases, queries, strict=True)
        ]
        rankings = await rank_all(some, library.reranker, {}, None)
        recalls.append(fmean(k[0].id in case.labelled.relevant for case, k in zip(some, rankings, strict=True)))
    print(f"R@1 of {len(cases.cases)} queries: {recalls[0]:.1%} as captions, {recalls[1]:.1%} as requests")


async def moments(data, groups=3):
    library, cases = await labelled(data / "msrvtt-dev")
    apart, joined = [], []
    for group in (cases.cases[number::12][:20] for number in range(groups)):
        names = [min(case.labelled.relevant) for case in group]
        with tempfile.TemporaryDirectory() as folder:
            starts = join([library.folder / name for name in names], Path(folder, "joined.mp4"))
            whole = Library(folder, library.reranker)
            for place, case in enumerate(group):
                query = case.labelled.query
                items = await library.afirst_stage(query, 20, among=names)
                apart.append(
                    (await library.reranker.arerank(query, items, first_stage="encoder"))[0].id == names[place]
                )
                top = (await whole.asearch(query))[0]
                joined.append(starts[place] <= (top.start + top.end) / 2 < starts[place + 1])
    print(f"Of {len(apart)} queries, {sum(apart)} find their clip among 20 files, {sum(joined)} their moment in one")


def join(clips, path, rate=3):
    starts = [0.0]
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=rate, width=298, height=224, options={"preset": "veryfast"})
        for clip in clips:
            with av.open(clip) as source:
                frames = [frame.to_image() for frame in source.decode(video=0)]
            for frame in frames:
                file.mux(stream.encode(av.VideoFrame.from_image(frame)))
            starts.append(starts[-1] + len(frames) / rate)
        file.mux(stream.encode())
    return starts


if __name__ == "__main__":
    checks = {check.__name__: check for check in (verdict, keywords, requests, moments)}
    for name in sys.argv[2:]:
        asyncio.run(checks[name](Path(sys.argv[1])))

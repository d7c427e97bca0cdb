"""Watch each step as it ends."""

import asyncio

from samples import PHOTOS, reranker

from askrank.values.events import Finished
from askrank.values.steps import Step


async def main():
    async for event in reranker.astream("a cat", PHOTOS):
        match event:
            case Step(node=node, seconds=seconds, calls=calls):
                print(f"{node:16} {seconds:5.2f} s, model calls: {len(calls)}")
            case Finished(ranking=ranking):
                print("best:", ranking[0].id)


asyncio.run(main())

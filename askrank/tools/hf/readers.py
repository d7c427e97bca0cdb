"""Read each kind of reply off a token tree.

A reader adds tokens to the tree, yields the nodes whose logits it needs, and is sent those after the next pass.
"""

from collections.abc import Generator
from typing import TypeAlias

from torch import Tensor

from askrank.tools.hf.chat import Chat, log_probability
from askrank.tools.hf.tree import Tree
from askrank.tools.protocols import Reply, Write

Reader: TypeAlias = Generator[list[int], Tensor, Reply]

_DRAFT = 6


def read_check(chat: Chat, tree: Tree, prompt: list[int]) -> Reader:
    logits = yield tree.add(prompt)[-1:]
    return Reply(chat.tokenizer.decode(logits[0].argmax()), chat.log_odds(logits[0]), len(prompt))


def read_likelihood(tree: Tree, whole: list[int], count: int) -> Reader:
    """Of the last `count` tokens. The very last one is only read, so it need not go through the model."""
    logits = yield tree.add(whole[:-1])[-max(count, 1) :]
    return Reply("", log_probability(logits, whole[len(whole) - count :]), len(whole))


def read_text(chat: Chat, tree: Tree, prompt: list[int], request: Write) -> Reader:
    """Greedy decoding. Guesses from the copied text ride along in each pass, and are followed as far as they hold."""
    source = chat.encode(f" {chat.plain(request.draft_text)}") if request.draft_text else []
    written: list[int] = []
    node, place, skips = tree.add(prompt)[-1], 0, 2
    while True:
        guesses = [n for skip in range(skips) for n in tree.add(source[place + skip :][:_DRAFT], node)]
        nodes = [node, *guesses]
        choices = dict(zip(nodes, (yield nodes).argmax(-1).tolist(), strict=True))
        while node in choices:
            token = choices[node]
            written.append(token)
            text, complete = chat.written(written, request)
            if complete:
                return Reply(text, None, len(prompt), len(written))
            # After a separator the copying may pass over a word or two.
            copied = token in source[place:]
            place, skips = (source.index(token, place) + 1, 1) if copied else (place, 3)
            [node] = tree.add([token], node)

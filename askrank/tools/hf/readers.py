"""Read each kind of reply off a token tree.

A reader adds tokens to the tree, yields the nodes whose logits it needs, and gets them after a pass.
"""

from collections.abc import Generator
from typing import TypeAlias

from torch import Tensor

from askrank.tools.hf.chat import Chat, log_probability
from askrank.tools.hf.tree import Tree
from askrank.tools.protocols import Reply, Write

Reader: TypeAlias = Generator[list[int], Tensor, Reply]

_DRAFT_LENGTH = 6


def read_check(chat: Chat, tree: Tree, prompt_ids: list[int]) -> Reader:
    """Read the log-odds of yes from the token that would follow the prompt."""
    [logits] = yield tree.add(prompt_ids)[-1:]
    return Reply(chat.tokenizer.decode(logits.argmax()), chat.log_odds(logits), tokens_in=len(prompt_ids))


def read_likelihood(tree: Tree, ids: list[int], num_scored: int) -> Reader:
    """Read the log-probability of the last `num_scored` tokens. The very last is only read."""
    logits = yield tree.add(ids[:-1])[-max(num_scored, 1) :]
    return Reply(value=log_probability(logits, ids[len(ids) - num_scored :]), tokens_in=len(ids))


def read_text(chat: Chat, tree: Tree, prompt_ids: list[int], request: Write) -> Reader:
    """Decode greedily, with speculative decoding from the request's `draft_text`.

    Each pass also computes a few drafts, as branches of the tree. They are followed while the model agrees.
    """
    draft_text = chat.escape_special_tokens(request.draft_text)
    draft_tokens = chat.encode(f" {draft_text}") if draft_text else []
    written: list[int] = []
    node = tree.add(prompt_ids)[-1]
    num_copied, num_drafts = 0, 2
    while True:
        nodes = [node]
        for start in range(num_copied, num_copied + num_drafts):
            nodes += tree.add(draft_tokens[start : start + _DRAFT_LENGTH], parent=node)
        logits = yield nodes
        next_token = dict(zip(nodes, logits.argmax(-1).tolist(), strict=True))
        while node in next_token:
            token = next_token[node]
            written.append(token)
            text, complete = chat.decode_reply(written, request)
            if complete:
                return Reply(text, tokens_in=len(prompt_ids), tokens_out=len(written))
            if token in draft_tokens[num_copied:]:
                num_copied, num_drafts = draft_tokens.index(token, num_copied) + 1, 1
            else:
                num_drafts = 3  # After a separator the copying may pass over a word or two.
            [node] = tree.add([token], parent=node)

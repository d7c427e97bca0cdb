import torch
from hypothesis import given
from hypothesis import strategies as st

from askrank.tools.hf.tree import ROOT, EmbeddedPrefix, Tree

PATHS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), max_size=6)


@given(st.lists(PATHS, min_size=1, max_size=3), st.integers(0, 3))
def test_a_new_node_sees_the_prefix_and_its_own_path_and_nothing_else(passes, offset):
    tree = Tree(EmbeddedPrefix(torch.zeros(offset, 1), torch.arange(offset)[None]) if offset else None)
    lines = {}
    for paths in passes:
        for tokens in paths:
            nodes = tree.add(tokens)
            assert [tree.tokens[node] for node in nodes] == tokens
            assert [tree.depths[node] for node in nodes] == list(range(len(tokens)))
            lines |= {node: nodes[: place + 1] for place, node in enumerate(nodes)}
        new = range(len(tree.hidden), len(tree.tokens))
        expected = [[True] * offset + [other in lines[node] for other in range(len(tree.tokens))] for node in new]
        assert tree.visible().tolist() == expected
        assert tree.pending() == offset + len(new)
        tree.hidden += [None] * len(new)


@given(PATHS)
def test_what_paths_share_is_held_once(paths):
    tree = Tree(None)
    for tokens in paths:
        [first] = tree.add(tokens[:1], ROOT)
        assert [first, *tree.add(tokens[1:], first)] == tree.add(tokens)
    assert len(tree.tokens) == len({tuple(tokens[: end + 1]) for tokens in paths for end in range(len(tokens))})

import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from askrank.tools.hf.attention import TOWER
from askrank.tools.hf.token_merging import MergingEncoder, nearest_groups


@torch.inference_mode()
def test_merging_equal_patches_changes_nothing():
    torch.manual_seed(0)
    config = transformers.SmolVLMVisionConfig(
        hidden_size=32, intermediate_size=64, num_hidden_layers=3, num_attention_heads=2, initializer_range=0.3
    )
    encoder = transformers.AutoModel.from_config(config).encoder
    config._attn_implementation = TOWER
    patches = torch.randn(2, 8, 32)[:, [0, 1, 2, 3, 0, 4, 2, 5, 1, 6, 3, 7]]
    merged = MergingEncoder(encoder.layers, {0: 10, 1: 8})(patches).last_hidden_state
    torch.testing.assert_close(merged, encoder(patches).last_hidden_state, atol=1e-4, rtol=1e-4)


@given(st.integers(8, 60), st.integers(0, 99))
def test_the_nearest_tokens_are_joined_and_an_odd_one_stays_alone(count, seed):
    tokens = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    tokens[0], tokens[1] = tokens[2] + 1e-2, 50
    groups = nearest_groups(tokens, torch.ones(count), count - 2).tolist()
    assert sorted(set(groups)) == list(range(count - 2))
    assert groups[0] == groups[2]
    assert groups.count(groups[1]) == 1

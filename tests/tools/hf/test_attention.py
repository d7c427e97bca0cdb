import pytest
import torch
from transformers import AttentionInterface

from askrank.tools.hf.attention import TOWER, _attend


class Elsewhere(torch.Tensor):
    """Takes the branch that a GPU would."""

    is_cpu = False


def test_the_fused_kernel_equals_the_plain_products():
    torch.manual_seed(0)
    query, key, value = torch.randn(6, 4, 8), torch.randn(2, 9, 8), torch.randn(2, 9, 8)
    mask = torch.full((4, 9), -torch.inf).triu(6)
    fused = _attend(query.as_subclass(Elsewhere), key, value, mask).as_subclass(torch.Tensor)
    torch.testing.assert_close(fused, _attend(query, key, value, mask))


@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1, -300), (40, 0)])
def test_a_towers_attention_equals_a_softmax_however_large_the_scores(spread, shift):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 20, 3, 8).transpose(2, 3)
    query, key = query.abs() * spread, key * spread + shift
    expected = torch.nn.functional.scaled_dot_product_attention(query.double(), key.double(), value.double(), scale=0.5)
    found, _ = AttentionInterface()[TOWER](None, query, key, value, None, scaling=0.5)
    torch.testing.assert_close(found, expected.transpose(1, 2).float(), atol=1e-3, rtol=1e-3)

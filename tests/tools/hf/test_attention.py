import pytest
import torch
from transformers import AttentionInterface

from askrank.tools.hf.attention import TOWER, _attend, _head_by_head


class Elsewhere(torch.Tensor):
    """Takes the branch that a GPU would."""

    is_cpu = False


def test_the_fused_kernel_equals_the_plain_products():
    torch.manual_seed(0)
    query, key, value = torch.randn(6, 4, 8), torch.randn(2, 9, 8), torch.randn(2, 9, 8)
    mask = torch.full((4, 9), -torch.inf).triu(6)
    fused = _attend(query.as_subclass(Elsewhere), key, value, mask).as_subclass(torch.Tensor)
    torch.testing.assert_close(fused, _attend(query, key, value, mask))


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("shift", [0, -300])
def test_attending_head_by_head_equals_a_softmax(shift, biased):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 20, 3, 8).transpose(2, 3)
    query, key, bias = query.abs(), key + shift, torch.rand(1, 1, 1, 20) * 3 if biased else None
    exact = [None if tensor is None else tensor.double() for tensor in (query, key, value, bias)]
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, scale=0.5)
    torch.testing.assert_close(_head_by_head(query, key, value, bias, 0.5), expected.float(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_towers_attention_equals_a_softmax_however_large_the_scores(dtype):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 20, 3, 8).transpose(2, 3).to(dtype)
    query, key = query.abs() * 40, key * 40
    expected = torch.nn.functional.scaled_dot_product_attention(query.double(), key.double(), value.double(), scale=0.5)
    found, _ = AttentionInterface()[TOWER](None, query, key, value, None, scaling=0.5)
    torch.testing.assert_close(found, expected.transpose(1, 2).to(dtype), atol=1e-3, rtol=1e-2)

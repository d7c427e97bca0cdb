import torch

from askrank.tools.hf.attention import _attend


class Elsewhere(torch.Tensor):
    """Takes the branch that a GPU would."""

    is_cpu = False


def test_the_fused_kernel_equals_the_plain_products():
    torch.manual_seed(0)
    query, key, value = torch.randn(6, 4, 8), torch.randn(2, 9, 8), torch.randn(2, 9, 8)
    mask = torch.full((4, 9), -torch.inf).triu(6)
    fused = _attend(query.as_subclass(Elsewhere), key, value, mask).as_subclass(torch.Tensor)
    torch.testing.assert_close(fused, _attend(query, key, value, mask))

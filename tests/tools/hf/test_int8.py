import pytest
import torch

from askrank.tools.hf import int8
from askrank.tools.hf.loading import placement

pytestmark = pytest.mark.skipif(not placement("cpu", "auto").int8, reason="the processor has no VNNI instructions")


@pytest.mark.parametrize("spread", [False, True])
@torch.inference_mode()
def test_a_row_is_near_the_exact_one_whatever_the_batch_and_the_pieces(spread, monkeypatch):
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(128, 200), torch.randn(9, 128) * torch.logspace(-2, 2, 9)[:, None]
    whole = int8.Int8Linear(linear, rows.dtype, spread=spread)(rows)
    assert ((whole - linear(rows)).norm(dim=1) < 0.02 * linear(rows).norm(dim=1)).all()
    monkeypatch.setattr(int8, "_PIECE", 128 * 48)
    pieced = int8.Int8Linear(linear, rows.dtype, spread=spread)
    assert torch.equal(torch.cat([pieced(part) for part in rows.split([1, 5, 3])]), whole)

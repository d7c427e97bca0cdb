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
    whole = int8.Int8Linear([linear], rows.dtype, spread=spread)(rows)
    assert ((whole - linear(rows)).norm(dim=1) < 0.02 * linear(rows).norm(dim=1)).all()
    monkeypatch.setattr(int8, "_PIECE", 128 * 48)
    pieced = int8.Int8Linear([linear], rows.dtype, spread=spread)
    assert torch.equal(torch.cat([pieced(part) for part in rows.split([1, 5, 3])]), whole)


@torch.inference_mode()
def test_projections_that_share_a_product_give_their_own_outputs_in_any_order():
    torch.manual_seed(0)
    layers = {name: torch.nn.Linear(64, width) for name, width in {"q_proj": 32, "k_proj": 8, "v_proj": 8}.items()}
    alone = {name: int8.Int8Linear([layer], torch.float32, spread=True) for name, layer in layers.items()}
    int8.quantise_text(attention := torch.nn.ModuleDict(layers), torch.float32)
    inputs = dict(zip("ab", torch.randn(2, 3, 64), strict=True))
    for name, given in ["qa", "ka", "va", "va", "qb", "ka", "vb", "vb"]:
        assert torch.equal(getattr(attention, f"{name}_proj")(inputs[given]), alone[f"{name}_proj"](inputs[given]))

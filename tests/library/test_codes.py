import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.library.codes import quantize, rough_products
from askrank.tools.windows import l2_normalize


@given(st.integers(1, 70), st.integers(1, 100), st.integers(0, 99))
def test_codes_keep_dot_products_at_any_size(count, width, seed):
    query, *vectors = l2_normalize(np.random.default_rng(seed).normal(size=(count + 1, width)))
    rows, scales = zip(*map(quantize, vectors), strict=True)
    rough = rough_products(np.array([np.frombuffer(row, np.int8) for row in rows]), np.float32(scales), query)
    assert rough == pytest.approx(vectors @ query, abs=0.01)

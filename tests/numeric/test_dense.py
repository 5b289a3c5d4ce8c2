import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from rtverify.numeric.dense import Dense


@given(st.integers(0, 130), st.integers(1, 90), st.integers(1, 70), st.integers(0, 130))
def test_a_row_gives_the_same_bits_in_any_batch(count, inputs, outputs, cut):
    random = np.random.default_rng(count)
    rows, weights, bias = (
        random.normal(size=s) for s in ((count, inputs), (inputs, outputs), outputs)
    )
    dense = Dense(weights, bias)
    np.testing.assert_allclose(dense(rows), rows @ weights + bias, atol=1e-4)
    np.testing.assert_array_equal(np.vstack([dense(rows[:cut]), dense(rows[cut:])]), dense(rows))


def test_rows_of_the_wrong_width_never_reach_the_kernel():
    with pytest.raises(ValueError, match="rows of 3 values"):
        Dense(np.ones((3, 2)))(np.ones((5, 4)))


@given(st.integers(1, 7), st.integers(1, 45))
def test_blocks_are_a_block_diagonal_matrix(count, size):
    random = np.random.default_rng(size)
    rows, blocks = random.normal(size=(count, 3 * size)), random.normal(size=(3, size, size))
    np.testing.assert_allclose(Dense(blocks)(rows), rows @ block_diag(*blocks), atol=1e-4)

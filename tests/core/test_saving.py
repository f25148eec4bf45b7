import numpy as np
import pytest
from qtilt.core import dump_state, load_state


def test_nested_state_round_trips():
    state = {"classes": ["é", "up"], "rate": np.float32(0.5), "layers": [{"w": np.eye(2, dtype=np.float32)}]}
    loaded = load_state(dump_state(state))
    assert loaded["classes"] == ["é", "up"]
    assert loaded["rate"] == 0.5
    np.testing.assert_array_equal(loaded["layers"][0]["w"], np.eye(2, dtype=np.float32), strict=True)


def test_object_arrays_are_refused_rather_than_pickled():
    with pytest.raises(ValueError, match="allow_pickle"):
        dump_state({"labels": np.array(["up", None], dtype=object)})

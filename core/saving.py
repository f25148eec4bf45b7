"""Fitted state as JSON plus arrays in one npz file, so that loading never unpickles."""

import io
import json
from typing import Any

State = dict[str, Any]
"""JSON values and numeric NumPy arrays, nested in dicts and lists."""

_ARRAY_MARK = "$array"


def dump_state(state: State) -> bytes:
    import numpy as np  # Here, so that `qtilt --help` does not wait for it.

    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} is neither JSON nor an array")
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {_ARRAY_MARK: name}

    text = json.dumps(state, default=set_aside)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, json=np.frombuffer(text.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def load_state(data: bytes) -> State:
    import numpy as np

    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return json.loads(
            archive["json"].tobytes(),
            object_hook=lambda node: archive[node[_ARRAY_MARK]] if _ARRAY_MARK in node else node,
        )

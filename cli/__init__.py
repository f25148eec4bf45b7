"""The `qtilt` command, a thin layer over the Python API. Commands import what they need, so `--help` is instant."""

"""Starting points for a cluster of one's own."""

from pathlib import Path

from ..core import InputError

TEMPLATES = {"aws": "aws.yaml", "kuberay": "kuberay.yaml", "docker": "Dockerfile"}
"""Each template's name and file."""


def template(name: str) -> str:
    """The text of the AWS cluster-launcher file, the KubeRay manifest or the Dockerfile."""
    if name not in TEMPLATES:
        raise InputError(f"there is no cluster template {name!r}; choose from {', '.join(TEMPLATES)}")
    return (Path(__file__).with_name("templates") / TEMPLATES[name]).read_text(encoding="utf-8")

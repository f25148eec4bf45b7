"""What an agent can learn: antenna tilts, video bitrates, or a user's Gymnasium environment."""

from ...core import InputError
from ..settings import TaskSettings
from .base import Task
from .bitrate import BitrateEnv, BitrateTask
from .gymnasium_task import GymnasiumTask
from .tilt import TiltEnv, TiltTask

__all__ = ["BitrateEnv", "Task", "TiltEnv", "make_task"]


def make_task(settings: TaskSettings) -> Task:
    """Read and check all that the task needs. Starts no Ray."""
    files = {
        "network.site_list": ("tilt", settings.network.site_list),
        "bitrate.traces": ("bitrate", settings.bitrate.traces),
    }
    for key, (owner, path) in files.items():
        if path and settings.name != owner:
            raise InputError(f"task.{key} is set, but task {settings.name} would ignore it: set task.name={owner}")
    return {"tilt": TiltTask, "bitrate": BitrateTask}.get(settings.name, GymnasiumTask)(settings)

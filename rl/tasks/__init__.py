"""What an agent can learn: antenna tilts, video bitrates, or a user's Gymnasium environment."""

from ..settings import TaskSettings
from .base import Task
from .bitrate import BitrateEnv, BitrateTask
from .gymnasium_task import GymnasiumTask
from .tilt import TiltEnv, TiltTask

__all__ = ["BitrateEnv", "Task", "TiltEnv", "make_task"]


def make_task(settings: TaskSettings) -> Task:
    """Read and check all that the task needs. Starts no Ray."""
    return {"tilt": TiltTask, "bitrate": BitrateTask}.get(settings.name, GymnasiumTask)(settings)

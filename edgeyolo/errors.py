"""The errors that edgeyolo raises. Each says what was found, what was needed and what to do next."""


class EdgeYoloError(Exception):
    """Base of every error that is raised on purpose."""

    exit_status = 1


class UsageError(EdgeYoloError, ValueError):
    """An option is wrong or missing, or the request is ambiguous."""

    exit_status = 2


class InputError(EdgeYoloError, ValueError):
    """An image, video, camera or dataset cannot be read."""


class ModelError(EdgeYoloError, ValueError):
    """A model cannot be read, or gives wrong results."""


class OutputError(EdgeYoloError, OSError):
    """A result cannot be written."""


class DeviceError(EdgeYoloError, RuntimeError):
    """A back end is missing or has failed."""


class BudgetError(EdgeYoloError):
    """A model loses more accuracy than was allowed."""

    exit_status = 3

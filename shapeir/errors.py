"""Why a check could not be made. A fault in a model is a finding, never an exception."""


class ShapeirError(Exception):
    """The work could not be done. The message is one line that says why."""


class UnreadableModelError(ShapeirError):
    """The file is missing, is no ONNX model, or is past a stated limit."""


class OptionError(ShapeirError, ValueError):
    """An option or a setting is misspelt, or does not fit the model."""


class PluginError(ShapeirError):
    """A plugin failed to load, raised, or returned nonsense. `__cause__` is what it raised."""


class InternalError(ShapeirError):
    """shapeir's own code has crashed. `__cause__` is what it raised."""

    def __str__(self) -> str:
        return f"internal error, please report it as a bug: {super().__str__()}"


def crash(subject: str, error: BaseException) -> PluginError:
    """Return what to raise, `from error`, when a plugin's code has raised `error`."""
    return PluginError(f"{subject}: {type(error).__name__}: {error}".removesuffix(": "))

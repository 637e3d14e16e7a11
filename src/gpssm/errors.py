"""The errors and the warning that gpssm raises."""


class DataError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""


class FitError(RuntimeError):
    """Training could not give a finite model."""


class GPSSMWarning(UserWarning):
    """A result stands, but there is a reason to distrust part of it."""

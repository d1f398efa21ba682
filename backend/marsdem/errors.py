"""Errors that users can act on."""


class MarsDEMError(Exception):
    """A mistake in the input or the set-up. The message gives the cause and the fix."""


class MissingExtraError(MarsDEMError):
    """An optional group of packages is needed. The plugin reads ``extra`` to offer the install."""

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(extra, purpose)
        self.extra = extra
        self.purpose = purpose

    def __str__(self) -> str:
        return f'{self.purpose} needs more packages: run pip install ".[{self.extra}]" in the MarsDEM folder.'


def cause_of(error: BaseException) -> str:
    """A library's error as a phrase that fits inside one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ")

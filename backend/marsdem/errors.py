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

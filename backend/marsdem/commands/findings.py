"""What ``marsdem doctor`` found, as text that can be posted in public. The plugin shows the same."""

from __future__ import annotations

import getpass
import re
from contextlib import suppress
from pathlib import Path

from marsdem.errors import without_secrets
from marsdem.events import Event

#: Either kind of slash, or several: Python doubles backslashes when it quotes a path.
SEPARATORS = r"[\\/]+"


def describe_findings(findings: Event) -> str:
    """A line for each check, and one for the device."""
    lines = [f"{'ok' if check['ok'] else 'FAULT':6}{check['name']:13}{check['detail']}" for check in findings["checks"]]
    lines.append(f"Models run on: {findings['device'].upper()}, as {findings['device_reason']}.")
    return "\n".join(lines)


def anonymous(text: str) -> str:
    """The text without the home folder, the user's name, or the login of any address."""
    text = without_secrets(text)
    home = Path.home()
    names = {home.name}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.add(getpass.getuser())
    if home.name:
        home_pattern = SEPARATORS.join(map(re.escape, re.split(SEPARATORS, str(home))))
        text = re.sub(rf"{home_pattern}(?!\w)", "~", text, flags=re.IGNORECASE)
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<user>", text, flags=re.IGNORECASE)
    return text

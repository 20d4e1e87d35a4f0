"""Keeping the passwords in URIs out of all that is shown or stored."""

import re

# Up to the last @, since people do not escape the ones in their passwords.
USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^/:]*:.*|[^/]*)@")
PASSWORD_OPTION = re.compile(r"((?:password|passwd|pwd|token|secret)(?:=|%3D))[^&]*", re.IGNORECASE)


def without_credentials(uri: str) -> str:
    address, mark, options = USER_AND_PASSWORD.sub("", uri, count=1).partition("?")
    return address + mark + PASSWORD_OPTION.sub(r"\1***", options)


def scrubbed(text: str) -> str:
    return re.sub(r"://\S+", lambda found: without_credentials(found[0]), text)

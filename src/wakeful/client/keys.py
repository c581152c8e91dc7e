"""API keys, as the daemon and its clients both read them. No message ever quotes one."""

from wakeful.errors import OptionError


def checked_key(given: str) -> str:
    """The key without the white space around it, such as the CR of a file made on Windows."""
    key = given.strip()
    if not key:
        raise OptionError("the API key is empty")
    for position, character in enumerate(key, 1):
        if not " " <= character <= "~":
            raise OptionError(
                f"character {position} of the API key is not printable ASCII; "
                "look for a curly quote or a line break"
            )
    return key

class Error(Exception):
    """Any failure that Treadle reports."""

    __module__ = "treadle"


class DataError(Error):
    """A file's content is bad. The message gives the file, the position and the cause."""

    __module__ = "treadle"


class ArgumentError(Error, ValueError):
    """An argument cannot be used."""

"""The exceptions that the package raises."""


class Error(Exception):
    """Any failure that Treadle reports, such as a missing file or storage that cannot be reached.

    A wrong argument raises a subclass that is also a `ValueError`.
    """

    __module__ = "treadle"


class DataError(Error):
    """An `Error` in a file's content. The message gives the file, the position and the cause.

    A `tf.data.Dataset` raises `tf.errors.DataLossError` in its place.
    """

    __module__ = "treadle"


class ArgumentError(Error, ValueError):
    """An argument cannot be used."""

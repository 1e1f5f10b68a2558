"""Real HDFS and YARN daemons on loopback, run from Maven's jars."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
REPOSITORY = PACKAGE.parent.parent


class SandboxError(Exception):
    """A failure whose message is all that the user needs to see."""

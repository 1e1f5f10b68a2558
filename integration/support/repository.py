"""Where the tests find the checkout, and what `make test-setup` builds in it."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TREADLE = REPOSITORY / "bin" / "treadle"
JAR = REPOSITORY / "dist" / "treadle.jar"
RELEASE = REPOSITORY / "build" / "release"
TOOLS = REPOSITORY / ".tools"
SANDBOX_SCRIPT = REPOSITORY / "scripts" / "sandbox"
TASKS = REPOSITORY / "integration" / "tasks"

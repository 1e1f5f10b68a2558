"""Jobs that log each row that they take, for the tests of faults in the middle of a feed."""

import os

from repository import TASKS


class RowLog:
    """Runs tasks/log_rows.py on numbered rows in HDFS. It waits in mid-feed until `resume`."""

    FILES = 40
    ROWS_PER_FILE = 200
    EVERY_ROW = tuple(range(FILES * ROWS_PER_FILE))

    def __init__(self, yarn, sandbox):
        self._yarn = yarn
        self._folder = yarn.folder / "row-log"
        rows = self._folder / "rows"
        rows.mkdir(parents=True)
        for file in range(self.FILES):
            ids = range(file * self.ROWS_PER_FILE, (file + 1) * self.ROWS_PER_FILE)
            (rows / f"{file:02}.csv").write_text("".join(f"{i},text\n" for i in ids))
        self._source = f"hdfs:///user/trainer/rows-{os.urandom(8).hex()}"
        sandbox.run("hdfs", "dfs", "-put", "-d", "-t", "4", rows, self._source)

    def start(self, *flags, workers=2):
        """Returns once every worker is in mid-feed."""
        (self._folder / "hold").touch()
        code = (TASKS / "log_rows.py").read_text()
        parameters = f"--task_params={self._source} {self._folder}"
        job = self._yarn.start_script(code, parameters, *flags, worker=workers)
        for index in range(workers):
            job.await_line(rf"^\[worker:{index}\] hold$")
        return job

    def resume(self, linger=False):
        """Lets the tasks read on. With `linger`, they stay until the next call."""
        if linger:
            (self._folder / "linger").touch()
        else:
            (self._folder / "linger").unlink(missing_ok=True)
        (self._folder / "hold").unlink(missing_ok=True)

    def ids(self, worker="*", attempt="*"):
        """The ids that tasks have taken so far, sorted, with any repeats."""
        files = self._folder.glob(f"ids-{worker}-{attempt}")
        return tuple(sorted(int(word) for file in files for word in file.read_text().split()))

"""HDFS through Hadoop's REST interface, which saves starting a JVM for each `hdfs dfs`."""

import json
import posixpath
import urllib.error
import urllib.parse
from fnmatch import fnmatch
from pathlib import Path

from no_proxy import send


class WebHDFS:
    """Acts as one user. A relative path starts at that user's home folder."""

    def __init__(self, port: int, user: str) -> None:
        self._port = port
        self._user = user

    def mkdir(self, path: str, mode: str = "755") -> None:
        self._call("PUT", "MKDIRS", path, permission=mode)

    def chown(self, path: str, **owner_or_group: str) -> None:
        self._call("PUT", "SETOWNER", path, **owner_or_group)

    def chmod(self, path: str, mode: str) -> None:
        self._call("PUT", "SETPERMISSION", path, permission=mode)

    def add_acl(self, path: str, entries: str) -> None:
        self._call("PUT", "MODIFYACLENTRIES", path, aclspec=entries)

    def put(self, source: Path, path: str, **options: str) -> None:
        """Copies a local file or folder to that path, over any files that are there."""
        if source.is_dir():
            self.mkdir(path)
            for child in source.iterdir():
                self.put(child, f"{path}/{child.name}", **options)
            return
        # The NameNode names the DataNode that is to take the bytes.
        answer = self._call("PUT", "CREATE", path, overwrite="true", noredirect="true", **options)
        send("PUT", json.loads(answer)["Location"], source.read_bytes())

    def get(self, folder: str, target: Path) -> None:
        """Copies the files of a folder to a new local one."""
        target.mkdir()
        for name, status in self.list(folder).items():
            if status["type"] == "FILE":
                (target / name).write_bytes(self._call("GET", "OPEN", f"{folder}/{name}"))

    def cat(self, folder: str, pattern: str = "*") -> str:
        """Joins the texts of the files whose names match, in the order of their names."""
        names = [name for name in self.list(folder) if fnmatch(name, pattern)]
        assert names, f"{folder} has no {pattern}"
        return "".join(self._call("GET", "OPEN", f"{folder}/{name}").decode() for name in names)

    def stat(self, path: str) -> dict:
        return json.loads(self._call("GET", "GETFILESTATUS", path))["FileStatus"]

    def list(self, folder: str) -> dict[str, dict]:
        """Maps each name in a folder to its FileStatus."""
        listed = json.loads(self._call("GET", "LISTSTATUS", folder))["FileStatuses"]["FileStatus"]
        return {status["pathSuffix"]: status for status in listed}

    def walk(self, folder: str) -> dict[str, dict]:
        """Maps each path below a folder to its FileStatus."""
        found = {}
        for name, status in self.list(folder).items():
            found[f"{folder}/{name}"] = status
            if status["type"] == "DIRECTORY":
                found |= self.walk(f"{folder}/{name}")
        return found

    def _call(self, method: str, operation: str, path: str, **parameters: str) -> bytes:
        absolute = urllib.parse.quote(posixpath.join("/user", self._user, path))
        query = urllib.parse.urlencode({"op": operation, "user.name": self._user, **parameters})
        try:
            return send(method, f"http://127.0.0.1:{self._port}/webhdfs/v1{absolute}?{query}")
        except urllib.error.HTTPError as refusal:
            raise OSError(f"{operation} {path}: {refusal.read().decode()}") from None

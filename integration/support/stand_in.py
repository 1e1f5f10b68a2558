"""Stands in for the commands of Dataproc and EMR. It contacts nothing.

Usage: stand_in.py CLOUD_FOLDER COMMAND [ARGUMENT...]. In that folder, `buckets` has the objects and
`calls` gets a line for each command. A command whose words hold the text of the file `fail` fails,
and with that of `hold` it says so and never ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

CLOUD = Path(sys.argv[1])


def local(url):
    scheme, _, rest = url.partition("://")
    return CLOUD / "buckets" / scheme / rest if rest else Path(url)


def copy(*urls):
    *sources, target = urls
    if target.endswith("/"):
        local(target).mkdir(parents=True, exist_ok=True)
    for source in sources:
        if not local(source).is_file():
            sys.exit(f"No URLs matched: {source}")
        shutil.copy(local(source), local(target))


def values(flag, words):
    return [word.partition("=")[2] for word in words if word.startswith(f"--{flag}=")]


def create_cluster(name, flags):
    pairs = [pair for each in values("metadata", flags) for pair in each.split(",")]
    (actions,) = values("initialization-actions", flags)
    for node, role in (("m", "Master"), ("w-0", "Worker")):
        root = CLOUD / "clusters" / name / node
        command = root / "usr/share/google/get_metadata_value"
        command.parent.mkdir(parents=True)
        command.symlink_to(CLOUD / "bin" / command.name)
        metadata = dict(pair.split("=", 1) for pair in pairs) | {"dataproc-role": role}
        (root / "metadata").mkdir()
        for key, value in metadata.items():
            (root / "metadata" / key).write_text(value)
        for action in actions.split(","):
            env = {**os.environ, "TREADLE_INSTALL_ROOT": str(root)}
            if subprocess.run(["bash", local(action)], env=env, check=False).returncode:
                sys.exit("Initialization action failed.")


def submit_job(words):
    """As Dataproc does: the class, with the jar on Hadoop's classpath, on the master."""
    (cluster,), (main,), (jar,) = (values(flag, words) for flag in ("cluster", "class", "jars"))
    root = CLOUD / "clusters" / cluster / "m"
    jar, *arguments = (
        word.replace("/opt/", f"{root}/opt/")
        for word in [jar.removeprefix("file://"), *words[words.index("--") + 1 :]]
    )
    if (CLOUD / "job-output").exists():
        print((CLOUD / "job-output").read_text())
        return
    env = json.loads((CLOUD / "sandbox.json").read_text())
    hadoop = subprocess.check_output(["hadoop", "classpath"], env=env, text=True).strip()
    os.execvpe("java", ["java", "-cp", f"{hadoop}:{jar}", main, *arguments], env)


def main(words):
    with (CLOUD / "calls").open("a") as calls:
        print(json.dumps(words), file=calls)
    if (CLOUD / "fail").exists() and (CLOUD / "fail").read_text() in " ".join(words):
        sys.exit("ERROR: the stand-in was told to fail")
    if (CLOUD / "hold").exists() and (CLOUD / "hold").read_text() in " ".join(words):
        print("the stand-in is holding", file=sys.stderr, flush=True)
        signal.pause()
    clusters = CLOUD / "clusters"
    match words:
        case (
            ["gsutil", "-q", "cp", *urls]
            | ["gcloud", "storage", "cp", *urls]
            | ["aws", "s3", "cp", "--only-show-errors", *urls]
        ):
            copy(*urls)
        case ["gcloud", "storage", "rm", "--recursive", url]:
            shutil.rmtree(local(url))
        case ["gcloud", "config", "get", "dataproc/region"]:
            print(os.environ.get("CLOUDSDK_DATAPROC_REGION", ""))
        case ["gcloud", "dataproc", "clusters", "create", name, *flags]:
            create_cluster(name, flags)
        case ["gcloud", "dataproc", "clusters", "delete", name, "--quiet"]:
            shutil.rmtree(clusters / name)
        case ["gcloud", "dataproc", "clusters", "list", wanted, "--format=value(clusterName)"]:
            print(*(each.name for each in clusters.glob(wanted.split()[-1])))
        case ["gcloud", "dataproc", "jobs", "submit", "hadoop", *flags]:
            submit_job(flags)
        case ["sudo", *command]:
            os.execvpe(command[0], command, {"PATH": os.environ["PATH"]})
        case ["mount", "-t", "cgroup", "-o", "devices", _, folder]:
            Path(folder, "devices.list").touch(exist_ok=False)
        case ["mountpoint", "-q", folder]:
            sys.exit(not Path(folder, "devices.list").exists())
        case _:
            sys.exit(f"the stand-in does not know {words}")


if __name__ == "__main__":
    main(sys.argv[2:])

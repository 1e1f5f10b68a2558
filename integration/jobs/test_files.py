"""How files get into containers: resources, environments and the cache."""

import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import uuid
import venv
import zipfile

import pytest


def said(output, task):
    return re.findall(rf"^\[{task}\] (.*)$", output, re.MULTILINE)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def pack(path, files):
    """Makes a zip or a tar.gz."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, text in files.items():
                zipped.writestr(name, text)
        return path
    with tarfile.open(path, "w:gz") as packed:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            packed.addfile(member, io.BytesIO(text.encode()))
    return path


def zip_with_links(folder, path):
    """Does what `zip -ry` does."""
    with zipfile.ZipFile(path, "w") as zipped:
        for file in sorted(folder.rglob("*")):
            name = str(file.relative_to(folder))
            if file.is_symlink():
                link = zipfile.ZipInfo(name)
                link.external_attr = file.lstat().st_mode << 16
                zipped.writestr(link, str(file.readlink()))
            else:
                zipped.write(file, name)


# Prints the content of each .txt file that the job has shipped.
SHOW_FILES = """
    import glob, json
    print(json.dumps({name: open(name).read() for name in glob.glob("**/*.txt", recursive=True)}))
"""


def test_resources_land_where_tony_puts_them(anywhere):
    write(anywhere.folder / "a.txt", "a")
    write(anywhere.folder / "b c.txt", "b")
    write(anywhere.folder / "conf" / "deep" / "d.txt", "d")
    pack(anywhere.folder / "e.zip", {"in/e.txt": "e"})
    pack(anywhere.folder / "f.tar.gz", {"f.txt": "f"})
    pack(anywhere.folder / "venv.zip", {"/": "", "g.txt": "g"})
    output = anywhere.start_script(
        SHOW_FILES,
        "--conf=tony.containers.resources=a.txt::sub/renamed.txt,,b c.txt,conf,e.zip#archive,"
        "venv.zip,b c.txt::mine.txt",
        "--conf=tony.worker.resources=a.txt::mine.txt,f.tar.gz#alias",
        "--conf=tony.chief.resources=b c.txt::chief.txt",
        "--hdfs_classpath=/absent.jar",
        chief=1,
        worker=1,
    ).finish()
    shared = {"sub/renamed.txt": "a", "b c.txt": "b", "conf/deep/d.txt": "d", "e.zip/in/e.txt": "e"}
    shared["venv/g.txt"] = "g"
    assert json.loads(*said(output, "chief:0")) == {**shared, "mine.txt": "b", "chief.txt": "b"}
    assert json.loads(*said(output, "worker:0")) == {**shared, "mine.txt": "a", "alias/f.txt": "f"}
    assert "/absent.jar is left out, because it does not exist" in output


def test_files_on_hdfs_are_fetched_from_there_and_a_zip_is_repacked_once(yarn, sandbox):
    local = yarn.folder / uuid.uuid4().hex  # A sandbox may outlive a test run.
    write(local / "flat" / "a.txt", "a")
    write(local / "flat" / "nested" / "left-out.txt", "")
    write(local / "classpath" / "b.txt", "b")
    pack(local / "c.tgz", {"c.txt": "c"})
    pack(local / "env.zip", {"d.txt": "d"})
    pack(local / "escaping.tgz", {"../escaped": ""})
    sandbox.hdfs.put(local, local.name)
    remote = f"hdfs:///user/trainer/{local.name}"
    flags = [
        f"--conf=treadle.staging.dir={local.name}/staged",
        f"--conf=tony.containers.resources={remote}/flat,{remote}/c.tgz::c#archive",
        f"--hdfs_classpath={local.name}/classpath",
        f"--python_venv={remote}/env.zip",
        f"--python_binary_path={sys.executable}",
    ]
    shutil.rmtree(local)
    output = yarn.start_script(SHOW_FILES, *flags, worker=1).finish()
    files = {"a.txt": "a", "b.txt": "b", "c/c.txt": "c", "venv/d.txt": "d"}
    assert json.loads(*said(output, "worker:0")) == files

    plan = yarn.start_script("", *flags, "--dry-run", worker=1).finish()
    assert re.search(r"\./venv/ from hdfs://.*/env\.zip, .*, already cached", plan)
    assert len(re.findall("fetched from there", plan)) == 3

    escaping = f"--conf=tony.containers.resources={remote}/escaping.tgz#archive"
    assert "outside its folder" in yarn.start("--executes=true", escaping, worker=1).finish(2)


@pytest.mark.parametrize("name", ["env.zip", "env.tar.gz"])
def test_a_virtual_environment_runs_away_from_where_it_was_made(anywhere, name):
    made = anywhere.folder / "made"
    venv.create(made, symlinks=True)
    (packages,) = made.glob("lib/python*/site-packages")
    write(packages / "shipped.py", "import sys; print('prefix', sys.prefix.rpartition('/')[2])")
    write(made / "bin" / "tool", f"#!{made}/bin/python\nimport ssl, shipped").chmod(0o755)
    if name == "env.zip":
        zip_with_links(made, anywhere.folder / name)
    else:
        subprocess.run(["tar", "-czf", anywhere.folder / name, "-C", made, "."], check=True)
    shutil.rmtree(made)
    command = "--executes=python -m shipped && tool && test -L venv/bin/python"
    output = anywhere.start(f"--python_venv={name}", command, worker=1).finish()
    assert said(output, "worker:0") == ["prefix venv"] * 2


# With this file an archive is too large to be copied into each container.
BULK = {"bulk": "0" * (65 << 20)}


def test_an_environment_is_unpacked_once_per_node(anywhere):
    code = """
        import os
        print(os.environ.get("NM_PORT"), os.stat("venv/file").st_ino)
        os.rename("venv/file", "venv/moved")
    """
    copies = {}
    # With two nodes, the third job at the latest comes to one that has had another.
    for turn in range(3):
        name = anywhere.folder / f"env-{turn}.tar.gz"
        if turn == 0:
            first = pack(name, {"file": str(anywhere.folder), **BULK})
        else:
            shutil.copy(first, name)
        flags = [f"--python_venv={name}", f"--python_binary_path={sys.executable}"]
        output = anywhere.start_script(code, *flags, worker=1).finish()
        assert "warning" not in output
        node, copy = said(output, "worker:0")[0].split(" ", 1)
        if node in copies:
            assert copy == copies[node]
            return
        copies[node] = copy
    pytest.fail(f"no node was used twice: {copies}")


SHOW_THEN_DAMAGE = """
    import glob, json, os, treadle
    names = [*glob.glob("venv/**", recursive=True), *glob.glob("small/*"), "large"]
    names += [treadle.__file__, "__treadle__/bin/treadle"]
    files = [name for name in names if os.path.isfile(name)]
    print(json.dumps({os.path.relpath(x): open(x, errors="replace").read(4) for x in files}))
    for name in files:
        os.chmod(name, 0o700)
        with open(name, "r+") as file:
            file.write("junk")
    os.remove("venv/lib/a")
    os.rename("venv/lib", "venv/moved")
    open("venv/new", "w").close()
    os.remove("small/c")
"""


@pytest.mark.parametrize(
    "anywhere", ["local", pytest.param("yarn", marks=pytest.mark.alone)], indirect=True
)
def test_a_later_job_gets_what_was_shipped_whatever_a_task_did_to_its_files(anywhere):
    unique = str(anywhere.folder)
    pack(anywhere.folder / "env.tar.gz", {"lib/a": "a", "lib/b": unique, **BULK})
    pack(anywhere.folder / "small.zip", {"c": "c", "d": "d" + "".join(map(str, range(600_000)))})
    write(anywhere.folder / "large", unique + BULK["bulk"])
    flags = [
        "--python_venv=env.tar.gz",
        f"--python_binary_path={sys.executable}",
        "--conf=tony.containers.resources=small.zip#small,large",
        # No node has room for two of these, so a job on YARN comes to both.
        "--conf=tony.worker.memory=5g",
    ]
    workers = 1 if "--local" in anywhere.command else 2
    outputs = [
        anywhere.start_script(SHOW_THEN_DAMAGE, *flags, worker=workers).finish() for _ in range(2)
    ]
    first, *later = (
        json.loads(*said(out, f"worker:{i}")) for out in outputs for i in range(workers)
    )
    assert first.keys() >= {"venv/lib/a", "small/c", "large", "__treadle__/bin/treadle"}
    assert "junk" not in first.values()
    assert later == [first] * len(later)


def test_what_a_killed_job_left_expires_and_a_running_job_keeps_its_files(yarn, sandbox):
    staged = uuid.uuid4().hex

    def start(name, command, *flags):
        pack(yarn.folder / f"{name}.tar.gz", {"file": name})
        return yarn.start(
            f"--python_venv={name}.tar.gz",
            f"--executes={command}",
            f"--conf=treadle.staging.dir={staged}",
            *flags,
            worker=1,
        )

    killed, running = (start(name, "echo started; sleep 300") for name in ("killed", "running"))
    for job in (killed, running):
        job.await_line(r"\] started")
    killed.process.kill()
    sandbox.run("yarn", "application", "-kill", killed.id)
    start("last", "true", "--conf=treadle.cache.retention=1ms").finish()

    assert sandbox.hdfs.list(f"{staged}/jobs/{running.id}")
    assert killed.id not in sandbox.hdfs.list(f"{staged}/jobs")
    cache = sandbox.hdfs.walk(f"{staged}/cache")
    archive = re.compile(r"/cache/treadle-\w+/files.tar.gz")
    sizes = [status["length"] for path, status in cache.items() if archive.search(path)]
    kept = [(yarn.folder / f"{name}.tar.gz").stat().st_size for name in ("running", "last")]
    assert sorted(sizes)[:-1] == sorted(kept)  # The largest is Treadle itself.


def test_what_cannot_run_is_refused_before_anything_is_staged(local):
    pack(local.folder / "env.zip", {"tf/bin/python3": ""})
    write(local.folder / "src" / "train.py", "")
    for flags, message in [
        (["--python_venv=env.zip", "--executes=train.py"], "to one of: tf/bin/python3"),
        (["--executes=src/train.py"], "did you mean train.py?"),
        (["--executes=true", "--conf=tony.worker.resources=env.zip::a,src::a/b"], "clashes"),
    ]:
        assert message in local.start("--src_dir=src", *flags, worker=1).finish(2)
    assert not (local.folder / ".treadle").exists()

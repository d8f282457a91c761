"""`make e2e`: starts a real node without privilege, and runs pytest in its network namespace.

Arguments go to pytest.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from berthctl.sandbox.programs import ensure_programs

HERE = Path(__file__).parent
PACKAGES = ["busybox-static", "containerd", "containernetworking-plugins", "runc"]
NOBODY = 65534
AS_ROOT = os.geteuid() == 0
DROP = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs"]
ISOLATE = [
    *(DROP if AS_ROOT else []),
    *("unshare", "--map-root-user", "--mount", "--net", "--uts", "--ipc"),
    *("--pid", "--kill-child", "--mount-proc"),
]


def obstacle():
    for program in ("unshare", "nsenter", ISOLATE[0], "apt-get", "dpkg"):
        if not shutil.which(program):
            return f"it needs {program}, as on Debian"
    probe = subprocess.run([*ISOLATE, "true"], capture_output=True, text=True)
    return f"it needs user namespaces: {probe.stderr.strip()}" if probe.returncode else ""


def runtime_packages(cache):
    """Downloads them once, with lists of apt's that need no root. Nothing is installed."""
    done = cache / "container-runtime"
    if not done.exists():
        print(f"Downloading {', '.join(PACKAGES)} into {done} (once)", flush=True)
        with TemporaryDirectory(dir=cache) as path:
            work = Path(path)
            for folder in ("lists/partial", "packages"):
                (work / folder).mkdir(parents=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
            apt += ["-oAPT::Sandbox::User=root"] if AS_ROOT else []
            for step in (["update"], ["download", *PACKAGES]):
                subprocess.run([*apt, *step], cwd=work / "packages", check=True, timeout=600)
            for package in (work / "packages").iterdir():
                subprocess.run(["dpkg", "--extract", package, work / "files"], check=True)
            (work / "files").rename(done)
    return done


def main():
    if reason := obstacle():
        print(f"Skipped the tests on a real kubelet: {reason}")
        return 0
    programs = asyncio.run(ensure_programs(print))
    packages = runtime_packages(programs.parent.parent)
    with TemporaryDirectory(prefix="berth-e2e-") as path:
        # A copy, since the node's user may be unable to enter the cache.
        node = Path(path)
        shutil.copytree(packages, node, symlinks=True, dirs_exist_ok=True)
        for file in (programs / "kubelet", HERE / "node.sh"):
            shutil.copy(file, node / "usr/bin")
        (node / "static").mkdir()
        node.chmod(0o750 if AS_ROOT else 0o700)
        if AS_ROOT:
            os.chown(node, 0, NOBODY)
        with (
            (node / "node.log").open("w") as log,
            subprocess.Popen(
                [*ISOLATE, "bash", node / "usr/bin/node.sh", node],
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            ) as holder,
        ):
            status = 1
            if holder.stdout.readline() == b"isolated\n":
                join = ["nsenter", f"--target={holder.pid}", "--net"]
                join += [] if AS_ROOT else ["--user", "--preserve-credentials"]
                tests = [sys.executable, "-m", "pytest", *(sys.argv[1:] or [HERE])]
                status = subprocess.call([*join, *tests], env=os.environ | {"BERTH_E2E_NODE": path})
        if status:
            lines = (node / "node.log").read_text(errors="replace").splitlines()
            print("The node's log ends with:", *(line[:300] for line in lines[-15:]), sep="\n")
        return status


if __name__ == "__main__":
    os.umask(0o022)
    sys.exit(main())

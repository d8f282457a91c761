"""A sandbox's folder, and the processes that outlive the command that started them."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from berth.errors import UserError


class _Recipe(msgspec.Struct):
    command: list[str]
    environment: dict[str, str]
    # The TCP port on which it listens once it is up.
    port: int = 0
    # A daemon's HOST:PORT for each of its container's ports, by name.
    listens: dict[str, str] = {}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.kubeconfig = self.path / "kubeconfig"
        # Keys and cluster data, for the owner's eyes only.
        self.state = self.path / "sandbox-state"
        self.programs = self.state / "bin"
        self._recipes = self.state / "processes"

    def names(self) -> list[str]:
        if not self._recipes.is_dir():
            raise UserError(f"{self.path} holds no sandbox")
        return sorted(recipe.stem for recipe in self._recipes.iterdir())

    def prepare(self) -> None:
        """Makes the folder, or clears out a sandbox that has ended."""
        if self._recipes.is_dir():
            if any(map(self.process, self.names())):
                raise UserError(f"a sandbox is running in {self.path}; take it down first")
            for name in self.names():
                self.log(name).unlink(missing_ok=True)
                self._pid_file(name).unlink(missing_ok=True)
            for given in self.state.glob("*.yaml"):
                self.drop_unedited(given.name)
            shutil.rmtree(self.state)
        elif self.kubeconfig.exists() or self.state.exists():
            raise UserError(
                f"{self.kubeconfig} or {self.state} is in the way; choose another --dir"
            )
        try:
            self.state.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise UserError(f"--dir {self.path}: {error.strerror}") from None
        self._recipes.mkdir()

    def drop_unedited(self, name: str) -> None:
        """Of a file that the sandbox gave the user to edit, it keeps a copy in its state."""
        with suppress(FileNotFoundError):
            if (self.path / name).read_bytes() == (self.state / name).read_bytes():
                (self.path / name).unlink()

    def log(self, name: str) -> Path:
        return self.path / f"{name}.log"

    def launch(
        self,
        name: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        port: int = 0,
    ) -> None:
        self.record(name, command, environment, port)
        self.start(name)

    def record(
        self,
        name: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        port: int = 0,
        listens: Mapping[str, str] | None = None,
    ) -> None:
        recipe = _Recipe(
            list(map(str, command)), dict(environment or {}), port, dict(listens or {})
        )
        (self._recipes / f"{name}.json").write_bytes(msgspec.json.encode(recipe))

    def start(self, name: str, environment: Mapping[str, str] | None = None) -> None:
        """The process inherits this one's environment, such as BERTH_FILTER_WAIT."""
        if name not in self.names():
            raise UserError(f"the sandbox has no {name!r}; it has {', '.join(self.names())}")
        if running := self.process(name):
            raise UserError(f"{name} is still running, as process {running.pid}")
        recipe = self._recipe(name)
        with self.log(name).open("ab") as log:
            child = subprocess.Popen(
                recipe.command,
                env=inherited_environment() | recipe.environment | dict(environment or {}),
                cwd=self.state,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._pid_file(name).write_text(f"{child.pid}\n")
        # It is meant to outlive this object, which would otherwise warn.
        child.returncode = 0

    def port(self, name: str) -> int:
        return self._recipe(name).port

    def listens(self, name: str) -> dict[str, str]:
        return self._recipe(name).listens

    def process(self, name: str) -> psutil.Process | None:
        """None if it has ended, even if another process has its id by now."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_file(name).read_text()))
            if process.cwd() == str(self.state) and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def check_alive(self, name: str) -> None:
        if not self.process(name):
            last = self.log(name).read_text(errors="replace").strip().splitlines()[-1:]
            raise UserError(
                f"{name} ended: {''.join(last).removeprefix('error: ')} (see {self.log(name)})"
            )

    def kill(self, *names: str) -> None:
        """Nothing in a sandbox needs a graceful end, and this also ends paused processes."""
        processes = [process for name in names if (process := self.process(name))]
        for process in list(processes):
            with suppress(psutil.NoSuchProcess):
                # A kubelet may be running a hook.
                processes += process.children()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in processes:
            _await_end(process)

    def down(self) -> None:
        # An impatient second Ctrl-C must not leave half of it running.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self.kill(*self.names())
            for name in self.names():
                self._pid_file(name).unlink(missing_ok=True)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def _recipe(self, name: str) -> _Recipe:
        return msgspec.json.decode((self._recipes / f"{name}.json").read_bytes(), type=_Recipe)

    def _pid_file(self, name: str) -> Path:
        return self.path / f"{name}.pid"


def inherited_environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}


def _await_end(process: psutil.Process) -> None:
    """A zombie counts as ended: in a container, nobody may ever reap it."""
    with suppress(psutil.NoSuchProcess):
        for _ in range(500):
            with suppress(psutil.TimeoutExpired):
                process.wait(0.02)
                return
            if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                return
        raise UserError(f"process {process.pid} does not end")

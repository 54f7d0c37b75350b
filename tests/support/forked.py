"""A monitor process that starts at once, forked from one that has already imported everything."""

import multiprocessing
import os
import sys

from stream_psi.cli.main import main
from tests.support.monitor_process import MonitorProcess

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        __name__,
        "sqlalchemy.dialects.postgresql.psycopg",
        *(f"stream_psi.{name}" for name in ("pipeline.service", "exporter.server")),
        *(f"stream_psi.consumer.{name}" for name in ("kafka_python", "librdkafka")),
    ]
)


class ForkedMonitor(MonitorProcess):
    """It skips the interpreter's own exit, so a test of how the process ends needs `MonitorProcess`."""

    def start(self):
        self.log_path.touch()
        self.process = _Child(FORKS.Process(target=_run, args=[self.config_path, self.log_path, self.env]))
        return self

    __enter__ = start


def _run(config_path, log_path, env):
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    os.environ.update(env)
    sys.argv = ["stream-psi", "run", str(config_path)]
    main()


class _Child:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, process):
        process.start()
        self._process, self.pid = process, process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, f"still running after {timeout} s"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

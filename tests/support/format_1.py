"""Monitors that start on the stored sample of state format 1."""

import os
import re
import signal
from itertools import count

import sqlalchemy as sql
import yaml

from stream_psi.baseline.file import load
from tests.support import ROOT
from tests.support.rig import Rig

STORED = ROOT / "tests" / "stored"
DENSITY = STORED / "density-1"
BASELINE = load(DENSITY / "baseline.json")
[MONITOR] = yaml.safe_load((DENSITY / "config.yaml").read_text())["monitors"]
SETTINGS = {key: value for key, value in MONITOR.items() if key != "baseline"}


def resumed(folder, url, baseline=BASELINE, **changes):
    """A monitor that starts where the sample ends, on a topic that no longer holds any record."""
    rig = Rig(folder, baseline, url=url, **SETTINGS | changes)
    rig.topic.id, rig.topic.starts[0] = "stored", 360
    rig.settle(3 * 3600)
    return rig


def start_and_die(folder, url, statements):
    """Starts a monitor, and kills this process once it has run that many statements that change the state."""
    changes = count(1)

    @sql.event.listens_for(sql.Engine, "after_cursor_execute")
    def _(connection, cursor, statement, *_):
        if re.match(r"\s*(CREATE|INSERT|UPDATE|DELETE|DROP)", statement) and next(changes) == statements:
            os.kill(os.getpid(), signal.SIGKILL)

    resumed(folder, url)

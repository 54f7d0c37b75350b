"""Reads a topic's latest records, in no group and committing nothing."""

import math
import time
from contextlib import closing

import numpy as np

from stream_psi.config.services import KafkaSettings
from stream_psi.consumer.client import PositionLost, Records
from stream_psi.consumer.connect import connect
from stream_psi.errors import ServiceError

RECORDS = 1000
WAIT_S = 10


def latest_records(settings: KafkaSettings, topic: str) -> Records | None:
    """About RECORDS of them, taken evenly from the partitions' ends, or None if there are none."""
    if settings.group_id:
        # This tries the permission for the group, and does not join it.
        with closing(connect(settings, topic)) as client:
            client.describe()
    with closing(connect(settings.model_copy(update={"group_id": None}), topic)) as client:
        partitions = client.owned(client.describe().partitions)
        starts, ends = client.start_offsets(partitions), client.end_offsets(partitions)
        filled = [partition for partition in partitions if starts[partition] < ends[partition]]
        if not filled:
            return None
        share = math.ceil(RECORDS / len(filled))
        limits = np.array([ends.get(partition, 0) for partition in range(max(ends) + 1)])
        parts, deadline_s = [], time.monotonic() + WAIT_S
        try:
            client.seek({p: max(starts[p], ends[p] - share) for p in partitions})
            # An open transaction keeps a partition short of its end, so the wait is bounded.
            while time.monotonic() < deadline_s and any(at < ends[p] for p, at in client.positions().items()):
                if records := client.poll(0.2):
                    where, offsets = records.locate()
                    # A busy partition runs on while another is awaited.
                    if (offsets < limits[where]).any():
                        parts.append(records)
        except PositionLost:
            raise ServiceError(f"Records of {topic} expired while they were read. Check again.") from None
    return Records.joined(parts) if parts else None

from stream_psi.consumer.watermarks import WatermarkTracker


def test_a_partition_is_read_through_the_latest_end_that_it_has_reached():
    progress = WatermarkTracker()
    for time_ms, ends in [(1, {0: 10, 1: 0}), (2, {0: 20, 1: 0}), (3, {0: 30, 1: 0})]:
        progress.record_ends(time_ms, ends)
    assert progress.watermarks_at({0: 9, 1: 0}) == {1: 3}
    assert progress.watermarks_at({0: 29, 1: 0}) == {0: 2, 1: 3}


def test_a_long_backlog_never_claims_more_than_was_read():
    progress = WatermarkTracker()
    for second in range(1, 5000):
        progress.record_ends(second, {0: second * 10})
    times = [progress.watermarks_at({0: second * 10})[0] for second in range(1, 5000)]
    assert all(time <= second for second, time in enumerate(times, 1))
    assert times[-1] == 4999

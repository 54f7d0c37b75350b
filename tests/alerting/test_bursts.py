import pandas as pd
import pytest

from tests.support.alerting import DAY, HOUR, MINUTE, START, alerts_of, baseline_of, during, ms, steady

BASELINE = baseline_of(steady(1, 20_000, seed=9))


def first_on_x0(frame, **settings):
    return min(alert.start_ms for alert in alerts_of(BASELINE, frame, **settings) if alert.feature == "x0")


@pytest.mark.parametrize("earlier", [[1], [500], [1, 1, 1]])
def test_test_messages_before_the_launch_do_not_hold_up_an_alert(earlier):
    tests = [
        steady(0.01, 100 * size).assign(at=START + day * DAY + 9 * HOUR) for day, size in enumerate(earlier)
    ]
    launched = steady(0.1, 100_000)
    launched = launched.assign(x0=launched["x0"] + 2, at=launched["at"] + 5 * DAY)
    assert first_on_x0(pd.concat([*tests, launched])) <= ms(START + 5 * DAY + 6 * MINUTE)


def test_traffic_that_outlasts_its_earlier_bursts_is_judged_again():
    frame = steady(5, 50_000)
    frame = frame[(frame["at"].dt.hour == 0) | during(frame, 4 * DAY, DAY)]
    frame.loc[during(frame, 4 * DAY, DAY), "x0"] += 2
    assert first_on_x0(frame) <= ms(START + 4 * DAY + 2 * HOUR)


def test_a_batch_window_does_not_blind_traffic_that_never_pauses():
    frame = steady(3, 20_000)
    frame.loc[during(frame, 2 * DAY, 12 * HOUR), "x0"] += 2
    assert first_on_x0(frame, windows=[{"batch": {"gap": "15m"}}]) <= ms(START + 2 * DAY + 30 * MINUTE)


@pytest.mark.parametrize("every", [15, 60])
def test_a_job_that_runs_every_so_often_alerts_on_its_first_pause_and_when_it_stops(every):
    frame = steady(0.75, 200_000)
    frame = frame[(frame["at"].dt.minute % every == 0) & ~during(frame, 12 * HOUR, 5 * HOUR)]
    starts = [alert.start_ms for alert in alerts_of(BASELINE, frame)]
    assert len(starts) == 2
    assert starts[0] < ms(START + HOUR) < ms(START + 12 * HOUR) < starts[1] < ms(START + 15 * HOUR)


def test_a_stray_message_does_not_make_silence_usual():
    frame = steady(0.01, 200).assign(at=[START, START + 3 * DAY])
    [alert] = alerts_of(BASELINE, frame)
    assert (alert.kind, alert.start_ms <= ms(START + DAY + HOUR)) == ("volume", True)

"""Several processes in one consumer group."""

import signal

import psycopg

from tests.support import wait_for
from tests.support.scenario import wait_until_counting, wait_until_lagging


def test_three_replicas_agree_after_one_joins_one_is_killed_and_one_is_frozen(scenario, postgres, library):
    def replica():
        return scenario.monitor(library, postgres, group_id=scenario.topic)

    def wait_until_reading(monitor, partitions):
        def last_share():
            return [line for line in monitor.log.splitlines() if "Reading" in line][-1:]

        wait_for(lambda: f"Reading {partitions} of" in str(last_share()), explain=monitor.log_path.read_text)
        wait_until_counting(monitor)

    with scenario.traffic():
        killed, frozen = replica(), replica()
        wait_until_counting(killed)
        wait_until_counting(frozen)
        joiner = replica()
        for monitor in (joiner, killed, frozen):
            wait_until_reading(monitor, 1)

        killed.stop(signal.SIGKILL)
        frozen.process.send_signal(signal.SIGSTOP)
        wait_until_lagging(joiner)
        wait_until_reading(joiner, 3)

        frozen.process.send_signal(signal.SIGCONT)
        wait_for(lambda: "Reading 3 of" not in joiner.log.splitlines()[-1])
        wait_until_counting(frozen)
    assert scenario.assert_exact(joiner).value("index") == scenario.assert_exact(frozen).value("index") > 0


def test_a_replica_frozen_inside_its_transaction_holds_no_other_up_for_long(scenario, postgres):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with scenario.traffic():
        frozen = scenario.monitor("auto", postgres)
        wait_until_counting(frozen)
        # It queues for this lock, is frozen, and is then given the lock.
        with psycopg.connect(postgres) as holder:
            holder.execute("SELECT * FROM stream_psi_series ORDER BY id FOR UPDATE")
            wait_for(lambda: holder.execute(waiting).fetchone()[0])
            frozen.process.send_signal(signal.SIGSTOP)
        other = scenario.monitor("auto", postgres)
        wait_until_counting(other)
        frozen.process.send_signal(signal.SIGCONT)
    scenario.assert_exact(other, frozen)


def test_two_processes_that_both_read_everything_into_one_file_count_it_once(scenario):
    with scenario.traffic():
        monitors = [scenario.monitor("kafka-python"), scenario.monitor("librdkafka")]
        # Each time that one loses the store's comparison, it says again what it reads.
        wait_for(lambda: sum(monitor.log.count("Reading") for monitor in monitors) >= 6)
    scenario.assert_exact(*monitors)
    assert sum(monitor.scrape().value("records_total") for monitor in monitors) == len(scenario.sent)


def test_replicas_with_separate_stores_lag_and_give_no_number(scenario):
    with scenario.traffic():
        libraries = ("kafka-python", "librdkafka")
        monitors = [
            scenario.monitor(name, f"sqlite:///{name}.db", group_id=scenario.topic) for name in libraries
        ]
        for monitor in monitors:
            wait_until_counting(monitor)
        wait_until_lagging(*monitors)
        for monitor in monitors * 2:
            scrape = wait_until_counting(monitor)
            assert (scrape.status(), scrape.samples("index")) == ("lagging", [])

import time

from tests.e2e.support import kubectl


def test_log_stays_open_through_a_silent_minute(box, idle_logs):
    opened, followers = idle_logs
    time.sleep(max(0, opened + 62 - time.monotonic()))
    for name, logs in followers.items():
        kubectl(box, "exec", name, "--", "sh", "-c", "echo late >/proc/1/fd/1")
        assert logs.stdout.readline() == b"late\n"

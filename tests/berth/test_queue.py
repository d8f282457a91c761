from hypothesis import given
from hypothesis import strategies as st

from berth.framework.queue import SchedulingQueue
from berth.kube.backlog import DELAY, OVERDUE, Backlog
from berthctl.simulation.clock import VirtualClock
from tests.support.calls import RecordedCalls


def drain(queue):
    popped = []
    while queue.has_active:
        popped.append(queue.pop())
    return popped


def test_backoff_doubles_up_to_its_limit():
    clock = VirtualClock()
    woken = []
    queue = SchedulingQueue(clock, lambda: woken.append(clock.now()), (1, 10))
    queue.add("pod", ())
    for delay in (1, 2, 4, 8, 10, 10):
        queue.back_off(queue.pop())
        clock.advance(delay)
    assert woken == [0, 1, 3, 7, 15, 25, 35]


OPERATIONS = st.tuples(
    st.sampled_from(["add", "add", "remove", "pop", "park", "back off", "wake", "wait"]),
    st.integers(0, 9),
    st.integers(0, 2),
)


@given(st.lists(OPERATIONS, max_size=120))
def test_queue_agrees_with_a_plain_model(operations):
    clock = VirtualClock()
    queue = SchedulingQueue(clock, lambda: None, (1, 10))
    ranks, states = {}, {}

    def in_state(state):
        return sorted((item for item in states if states[item] == state), key=ranks.get)

    for arrival, (operation, item, number) in enumerate(operations):
        if operation == "add" and item not in states:
            queue.add(item, (number,))
            ranks[item], states[item] = (number, arrival), "active"
        elif operation == "remove" and item in states:
            queue.remove(item)
            del states[item]
        elif operation == "pop" and in_state("active"):
            best = in_state("active")[0]
            assert queue.pop() == best
            states[best] = "out"
        elif operation == "park" and item in states:
            queue.park(item, number)
            states[item] = number
        elif operation == "back off" and item in states:
            queue.back_off(item)
            states[item] = "backoff"
        elif operation == "wake":
            queue.wake(number, item % 3)
            states |= dict.fromkeys(in_state(number)[: item % 3], "active")
        elif operation == "wait":
            clock.advance(10)
            states |= dict.fromkeys(in_state("backoff"), "active")
    assert drain(queue) == in_state("active")


def test_chores_wait_while_the_daemon_is_busy_but_not_for_ever():
    clock, done = VirtualClock(), []
    backlog = Backlog(clock, RecordedCalls())
    for name in ("quiet", "quiet"):
        backlog.add(name, lambda: done.append(clock.now()))
    clock.advance(1)
    backlog.busy = lambda: True
    backlog.add("busy", lambda: done.append(clock.now()))
    clock.advance(100)
    assert [round(at, 1) for at in done] == [round(DELAY + 0.02, 1), 1 + OVERDUE]

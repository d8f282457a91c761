"""Stands in for an API server, with no time or I/O."""


class RecordedCalls:
    """Keeps the calls that deciding code asks for, for a test to give their outcomes."""

    def __init__(self):
        self.calls = []

    @property
    def pending(self):
        return len(self.calls)

    def submit(self, request, done):
        self.calls.append((request, done))

    def take(self):
        (call,) = self.calls
        self.calls.clear()
        return call

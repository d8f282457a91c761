"""What the proxy's deciding code lets be counted."""

from typing import Literal

AttemptResult = Literal["scheduled", "unschedulable", "error"]
AnswerResult = Literal["reserved", "refused", "timeout"]


class Observer:
    """This one counts nothing."""

    def attempted(self, profile: str, result: AttemptResult, seconds: float) -> None:
        pass

    def answered(self, target: str, result: AnswerResult) -> None:
        pass

    def placed(self, seconds: float) -> None:
        """`seconds` count from when the pod was queued."""

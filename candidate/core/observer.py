"""What the candidate's deciding code lets be counted."""

from typing import Literal

AnswerResult = Literal["reserved", "handover", "refused"]
CreateResult = Literal["created", "failed"]


class Observer:
    """This one counts nothing."""

    def answered(self, result: AnswerResult, seconds: float) -> None:
        pass

    def created(self, result: CreateResult) -> None:
        pass

    def expired(self) -> None:
        pass

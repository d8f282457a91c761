from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Standing(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STANDING_UNSPECIFIED: _ClassVar[Standing]
    STANDING_STUCK_ELSEWHERE: _ClassVar[Standing]
    STANDING_STUCK_HERE_BEFORE: _ClassVar[Standing]

class Prospect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROSPECT_UNSPECIFIED: _ClassVar[Prospect]
    PROSPECT_MAY_FIT: _ClassVar[Prospect]
    PROSPECT_PREEMPTS: _ClassVar[Prospect]
    PROSPECT_WAITS: _ClassVar[Prospect]

class Retry(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RETRY_UNSPECIFIED: _ClassVar[Retry]
    RETRY_ON_ROOM: _ClassVar[Retry]
    RETRY_TEMPLATE_LATER: _ClassVar[Retry]
    RETRY_POD_LATER: _ClassVar[Retry]

class DelegateState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DELEGATE_STATE_UNSPECIFIED: _ClassVar[DelegateState]
    DELEGATE_STATE_PRESENT: _ClassVar[DelegateState]
    DELEGATE_STATE_GONE: _ClassVar[DelegateState]
    DELEGATE_STATE_ABSENT: _ClassVar[DelegateState]
STANDING_UNSPECIFIED: Standing
STANDING_STUCK_ELSEWHERE: Standing
STANDING_STUCK_HERE_BEFORE: Standing
PROSPECT_UNSPECIFIED: Prospect
PROSPECT_MAY_FIT: Prospect
PROSPECT_PREEMPTS: Prospect
PROSPECT_WAITS: Prospect
RETRY_UNSPECIFIED: Retry
RETRY_ON_ROOM: Retry
RETRY_TEMPLATE_LATER: Retry
RETRY_POD_LATER: Retry
DELEGATE_STATE_UNSPECIFIED: DelegateState
DELEGATE_STATE_PRESENT: DelegateState
DELEGATE_STATE_GONE: DelegateState
DELEGATE_STATE_ABSENT: DelegateState

class RenewRequest(_message.Message):
    __slots__ = ("certificate_request",)
    CERTIFICATE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    certificate_request: bytes
    def __init__(self, certificate_request: _Optional[bytes] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ("certificate", "ca")
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    CA_FIELD_NUMBER: _ClassVar[int]
    certificate: bytes
    ca: bytes
    def __init__(self, certificate: _Optional[bytes] = ..., ca: _Optional[bytes] = ...) -> None: ...

class ProxyBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[ProxyMessage]
    def __init__(self, messages: _Optional[_Iterable[_Union[ProxyMessage, _Mapping]]] = ...) -> None: ...

class CandidateBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[CandidateMessage]
    def __init__(self, messages: _Optional[_Iterable[_Union[CandidateMessage, _Mapping]]] = ...) -> None: ...

class ProxyMessage(_message.Message):
    __slots__ = ("hello", "offer", "release", "gang_offer", "forget_gang", "commit", "inquiry", "settle", "deletion", "forget_template", "withdrawal", "original", "forget_original", "following", "amendment", "summons", "catch_up")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    GANG_OFFER_FIELD_NUMBER: _ClassVar[int]
    FORGET_GANG_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    INQUIRY_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    DELETION_FIELD_NUMBER: _ClassVar[int]
    FORGET_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWAL_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_FIELD_NUMBER: _ClassVar[int]
    FORGET_ORIGINAL_FIELD_NUMBER: _ClassVar[int]
    FOLLOWING_FIELD_NUMBER: _ClassVar[int]
    AMENDMENT_FIELD_NUMBER: _ClassVar[int]
    SUMMONS_FIELD_NUMBER: _ClassVar[int]
    CATCH_UP_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    offer: Offer
    release: Attempt
    gang_offer: GangOffer
    forget_gang: int
    commit: Attempt
    inquiry: Inquiry
    settle: Attempt
    deletion: Deletion
    forget_template: int
    withdrawal: Attempt
    original: Original
    forget_original: ObjectName
    following: Following
    amendment: Amendment
    summons: bytes
    catch_up: int
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., offer: _Optional[_Union[Offer, _Mapping]] = ..., release: _Optional[_Union[Attempt, _Mapping]] = ..., gang_offer: _Optional[_Union[GangOffer, _Mapping]] = ..., forget_gang: _Optional[int] = ..., commit: _Optional[_Union[Attempt, _Mapping]] = ..., inquiry: _Optional[_Union[Inquiry, _Mapping]] = ..., settle: _Optional[_Union[Attempt, _Mapping]] = ..., deletion: _Optional[_Union[Deletion, _Mapping]] = ..., forget_template: _Optional[int] = ..., withdrawal: _Optional[_Union[Attempt, _Mapping]] = ..., original: _Optional[_Union[Original, _Mapping]] = ..., forget_original: _Optional[_Union[ObjectName, _Mapping]] = ..., following: _Optional[_Union[Following, _Mapping]] = ..., amendment: _Optional[_Union[Amendment, _Mapping]] = ..., summons: _Optional[bytes] = ..., catch_up: _Optional[int] = ...) -> None: ...

class CandidateMessage(_message.Message):
    __slots__ = ("welcome", "inventory_end", "answer", "room", "gang_answer", "gang_room", "clearance", "report", "capacity", "farewell", "notice", "caught_up", "trace")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_END_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    ROOM_FIELD_NUMBER: _ClassVar[int]
    GANG_ANSWER_FIELD_NUMBER: _ClassVar[int]
    GANG_ROOM_FIELD_NUMBER: _ClassVar[int]
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    FAREWELL_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    CAUGHT_UP_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    inventory_end: InventoryEnd
    answer: Answer
    room: Room
    gang_answer: GangAnswer
    gang_room: int
    clearance: Clearance
    report: Report
    capacity: Capacity
    farewell: Farewell
    notice: Notice
    caught_up: int
    trace: Trace
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., inventory_end: _Optional[_Union[InventoryEnd, _Mapping]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., room: _Optional[_Union[Room, _Mapping]] = ..., gang_answer: _Optional[_Union[GangAnswer, _Mapping]] = ..., gang_room: _Optional[int] = ..., clearance: _Optional[_Union[Clearance, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., capacity: _Optional[_Union[Capacity, _Mapping]] = ..., farewell: _Optional[_Union[Farewell, _Mapping]] = ..., notice: _Optional[_Union[Notice, _Mapping]] = ..., caught_up: _Optional[int] = ..., trace: _Optional[_Union[Trace, _Mapping]] = ...) -> None: ...

class Trace(_message.Message):
    __slots__ = ("pod_uid", "content")
    POD_UID_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    pod_uid: str
    content: bytes
    def __init__(self, pod_uid: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version", "cluster_name", "cluster_uid", "target", "epoch", "share")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_NAME_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_UID_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    cluster_name: str
    cluster_uid: str
    target: str
    epoch: int
    share: str
    def __init__(self, protocol_version: _Optional[int] = ..., cluster_name: _Optional[str] = ..., cluster_uid: _Optional[str] = ..., target: _Optional[str] = ..., epoch: _Optional[int] = ..., share: _Optional[str] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("cluster_name", "ledger", "gangs", "same_cluster", "session", "follows", "scenarios", "tunnels")
    CLUSTER_NAME_FIELD_NUMBER: _ClassVar[int]
    LEDGER_FIELD_NUMBER: _ClassVar[int]
    GANGS_FIELD_NUMBER: _ClassVar[int]
    SAME_CLUSTER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    FOLLOWS_FIELD_NUMBER: _ClassVar[int]
    SCENARIOS_FIELD_NUMBER: _ClassVar[int]
    TUNNELS_FIELD_NUMBER: _ClassVar[int]
    cluster_name: str
    ledger: str
    gangs: bool
    same_cluster: bool
    session: str
    follows: bool
    scenarios: bool
    tunnels: bool
    def __init__(self, cluster_name: _Optional[str] = ..., ledger: _Optional[str] = ..., gangs: _Optional[bool] = ..., same_cluster: _Optional[bool] = ..., session: _Optional[str] = ..., follows: _Optional[bool] = ..., scenarios: _Optional[bool] = ..., tunnels: _Optional[bool] = ...) -> None: ...

class InventoryEnd(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Farewell(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Attempt(_message.Message):
    __slots__ = ("pod_uid", "number")
    POD_UID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    pod_uid: str
    number: int
    def __init__(self, pod_uid: _Optional[str] = ..., number: _Optional[int] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("attempt", "namespace", "pod_name", "template", "template_id", "profile", "pre_bind_wait_seconds", "avoid_nodes", "handover_to", "scale_up", "standing", "direct")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_ID_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    PRE_BIND_WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    AVOID_NODES_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_TO_FIELD_NUMBER: _ClassVar[int]
    SCALE_UP_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    DIRECT_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    namespace: str
    pod_name: str
    template: bytes
    template_id: int
    profile: str
    pre_bind_wait_seconds: float
    avoid_nodes: _containers.RepeatedScalarFieldContainer[str]
    handover_to: str
    scale_up: bool
    standing: Standing
    direct: bool
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., namespace: _Optional[str] = ..., pod_name: _Optional[str] = ..., template: _Optional[bytes] = ..., template_id: _Optional[int] = ..., profile: _Optional[str] = ..., pre_bind_wait_seconds: _Optional[float] = ..., avoid_nodes: _Optional[_Iterable[str]] = ..., handover_to: _Optional[str] = ..., scale_up: _Optional[bool] = ..., standing: _Optional[_Union[Standing, str]] = ..., direct: _Optional[bool] = ...) -> None: ...

class Clearance(_message.Message):
    __slots__ = ("attempt", "node", "refusal")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    node: str
    refusal: Refusal
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., node: _Optional[str] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class GangOffer(_message.Message):
    __slots__ = ("gang", "number", "members", "started", "offer")
    GANG_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    gang: int
    number: int
    members: int
    started: bool
    offer: Offer
    def __init__(self, gang: _Optional[int] = ..., number: _Optional[int] = ..., members: _Optional[int] = ..., started: _Optional[bool] = ..., offer: _Optional[_Union[Offer, _Mapping]] = ...) -> None: ...

class GangAnswer(_message.Message):
    __slots__ = ("gang", "number", "reservations", "refusal", "pre_bind_wait")
    GANG_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RESERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    PRE_BIND_WAIT_FIELD_NUMBER: _ClassVar[int]
    gang: int
    number: int
    reservations: _containers.RepeatedCompositeFieldContainer[Reservation]
    refusal: Refusal
    pre_bind_wait: str
    def __init__(self, gang: _Optional[int] = ..., number: _Optional[int] = ..., reservations: _Optional[_Iterable[_Union[Reservation, _Mapping]]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., pre_bind_wait: _Optional[str] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("attempt", "template_id", "reservation", "refusal", "pre_bind_wait")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_ID_FIELD_NUMBER: _ClassVar[int]
    RESERVATION_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    PRE_BIND_WAIT_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    template_id: int
    reservation: Reservation
    refusal: Refusal
    pre_bind_wait: str
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., template_id: _Optional[int] = ..., reservation: _Optional[_Union[Reservation, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., pre_bind_wait: _Optional[str] = ...) -> None: ...

class Reservation(_message.Message):
    __slots__ = ("node", "score", "handover", "prospect")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_FIELD_NUMBER: _ClassVar[int]
    PROSPECT_FIELD_NUMBER: _ClassVar[int]
    node: str
    score: float
    handover: str
    prospect: Prospect
    def __init__(self, node: _Optional[str] = ..., score: _Optional[float] = ..., handover: _Optional[str] = ..., prospect: _Optional[_Union[Prospect, str]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("reason", "retry", "node_counts")
    class NodeCountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    REASON_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    NODE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    reason: str
    retry: Retry
    node_counts: _containers.ScalarMap[str, int]
    def __init__(self, reason: _Optional[str] = ..., retry: _Optional[_Union[Retry, str]] = ..., node_counts: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Room(_message.Message):
    __slots__ = ("template_id", "pods")
    TEMPLATE_ID_FIELD_NUMBER: _ClassVar[int]
    PODS_FIELD_NUMBER: _ClassVar[int]
    template_id: int
    pods: int
    def __init__(self, template_id: _Optional[int] = ..., pods: _Optional[int] = ...) -> None: ...

class Inquiry(_message.Message):
    __slots__ = ("attempt", "namespace", "pod_name", "session")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    namespace: str
    pod_name: str
    session: str
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., namespace: _Optional[str] = ..., pod_name: _Optional[str] = ..., session: _Optional[str] = ...) -> None: ...

class Deletion(_message.Message):
    __slots__ = ("attempt", "grace_seconds")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    GRACE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    grace_seconds: int
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., grace_seconds: _Optional[int] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("attempt", "namespace", "pod_name", "state", "node", "status", "never_ran", "deleting", "unsettled", "refusal", "interrupted", "handover", "revision")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    NEVER_RAN_FIELD_NUMBER: _ClassVar[int]
    DELETING_FIELD_NUMBER: _ClassVar[int]
    UNSETTLED_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    namespace: str
    pod_name: str
    state: DelegateState
    node: str
    status: bytes
    never_ran: bool
    deleting: bool
    unsettled: bool
    refusal: Refusal
    interrupted: bool
    handover: str
    revision: str
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., namespace: _Optional[str] = ..., pod_name: _Optional[str] = ..., state: _Optional[_Union[DelegateState, str]] = ..., node: _Optional[str] = ..., status: _Optional[bytes] = ..., never_ran: _Optional[bool] = ..., deleting: _Optional[bool] = ..., unsettled: _Optional[bool] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., interrupted: _Optional[bool] = ..., handover: _Optional[str] = ..., revision: _Optional[str] = ...) -> None: ...

class Capacity(_message.Message):
    __slots__ = ("nodes", "allocatable", "free")
    class AllocatableEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class FreeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NODES_FIELD_NUMBER: _ClassVar[int]
    ALLOCATABLE_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    nodes: int
    allocatable: _containers.ScalarMap[str, float]
    free: _containers.ScalarMap[str, float]
    def __init__(self, nodes: _Optional[int] = ..., allocatable: _Optional[_Mapping[str, float]] = ..., free: _Optional[_Mapping[str, float]] = ...) -> None: ...

class TunnelFrame(_message.Message):
    __slots__ = ("ticket", "request", "response", "data", "end")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    ticket: bytes
    request: TunnelRequest
    response: TunnelResponse
    data: bytes
    end: bool
    def __init__(self, ticket: _Optional[bytes] = ..., request: _Optional[_Union[TunnelRequest, _Mapping]] = ..., response: _Optional[_Union[TunnelResponse, _Mapping]] = ..., data: _Optional[bytes] = ..., end: _Optional[bool] = ...) -> None: ...

class TunnelRequest(_message.Message):
    __slots__ = ("session", "attempt", "subresource", "parameters", "upgrade", "protocols")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SUBRESOURCE_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    UPGRADE_FIELD_NUMBER: _ClassVar[int]
    PROTOCOLS_FIELD_NUMBER: _ClassVar[int]
    session: str
    attempt: Attempt
    subresource: str
    parameters: _containers.RepeatedCompositeFieldContainer[TunnelParameter]
    upgrade: str
    protocols: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, session: _Optional[str] = ..., attempt: _Optional[_Union[Attempt, _Mapping]] = ..., subresource: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[TunnelParameter, _Mapping]]] = ..., upgrade: _Optional[str] = ..., protocols: _Optional[_Iterable[str]] = ...) -> None: ...

class TunnelParameter(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: bytes
    def __init__(self, name: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...

class TunnelResponse(_message.Message):
    __slots__ = ("status", "reason", "protocol")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    status: int
    reason: str
    protocol: str
    def __init__(self, status: _Optional[int] = ..., reason: _Optional[str] = ..., protocol: _Optional[str] = ...) -> None: ...

class ObjectName(_message.Message):
    __slots__ = ("kind", "namespace", "name")
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    kind: str
    namespace: str
    name: str
    def __init__(self, kind: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Original(_message.Message):
    __slots__ = ("name", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: ObjectName
    content: bytes
    def __init__(self, name: _Optional[_Union[ObjectName, _Mapping]] = ..., content: _Optional[bytes] = ...) -> None: ...

class Following(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Amendment(_message.Message):
    __slots__ = ("attempt", "parts")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    parts: bytes
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., parts: _Optional[bytes] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("attempt", "original", "reason", "message")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    attempt: Attempt
    original: ObjectName
    reason: str
    message: str
    def __init__(self, attempt: _Optional[_Union[Attempt, _Mapping]] = ..., original: _Optional[_Union[ObjectName, _Mapping]] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

"""Takes waiting pods from the queue to a winning reservation, or to a reason (steps 2 to 4).

A pod enters at the `desk` as an `applicant`, gets a `group` from the `register` and waits in
`line`. `bidding` runs one of its `rounds`, for which `asking` picks the targets. If none has room,
the pod gets an `explanation` and is parked until `waking` calls on it.
"""

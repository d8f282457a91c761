"""Takes a pod from its winning reservation to its end (steps 5 to 8).

`tracking` holds what is known of each pod. On any news the `director` asks `steps` what comes next,
and `placing`, `mirroring` or `claims` carries it out. `statuses` works out the pod's status,
`requests` builds each write to the pod, and the `writer` sends one at a time.
"""

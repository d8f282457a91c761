"""Runs scenarios on real clusters.

A `runner` holds the Scenario through its `claim`, makes its objects with `marks` on them, lets the
schedulers work until `settling` finds them done, and ends with `cleanup`, which goes by the marks.
"""

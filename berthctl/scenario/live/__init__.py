"""Runs scenarios on real clusters.

A `runner` holds the Scenario through its `claim`, makes its objects with `marks` on them, lets the
schedulers work until each `site` is at `rest`, and ends with `cleanup`, which goes by the marks.
"""

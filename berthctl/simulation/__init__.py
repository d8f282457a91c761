"""Clusters in memory, around the daemons' own deciding code."""

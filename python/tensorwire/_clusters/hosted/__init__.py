"""Workers inside another system's cluster.

Each is the child of a process of that system, its *parent*, where a `Keeper` runs it. Keepers
report to the client through that system, and a `Roster` makes the cluster follow their reports.
"""

"""Workers on hosts that the system's `ssh` reaches.

Each worker has two connections. One runs a shell that installs and starts it, and then carries its
log. The other is the tunnel, which is made again if it breaks, and carries the order to stop.
"""

"""What an owner and its keeper say to each other on the lifeline, in messages of a fixed size."""

import struct

REQUEST = struct.Struct("!cQdd")
"""An operation, a child's id, and for `STOP` the seconds until TERM and from then until KILL."""
SPAWN = b"s"  # Carries four descriptors: the launch socket, stdin, stdout and stderr.
STOP = b"t"
WARM_UP = b"w"  # Only the first has any effect.

REPORT = struct.Struct("!cQi")
"""What happened, a child's id, and its exit code (a signal's number, negated, if one ended it)."""
EXITED = b"x"
GONE = b"g"  # So is everything else in its process group.

"""The lock for changing a tokenizer, and for calls that set one up and then encode with it."""

import os
import sys
import threading

LOCK = threading.RLock()

# A fork waits for such a call, or the child would find the lock held and the tokenizer borrowed.
if sys.platform != "win32":
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

"""The lock for calls that set a tokenizers backend up, and then encode with it."""

import os
import sys
import threading

BACKEND_LOCK = threading.RLock()

# A fork waits for such a call, or the child would find the lock held and the backend borrowed.
if sys.platform != "win32":
    os.register_at_fork(
        before=BACKEND_LOCK.acquire,
        after_in_parent=BACKEND_LOCK.release,
        after_in_child=BACKEND_LOCK.release,
    )

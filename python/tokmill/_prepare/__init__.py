"""Writing token stores: the job, its parts, and the commit."""

"""Split patterns: the known ones, and what any other means."""

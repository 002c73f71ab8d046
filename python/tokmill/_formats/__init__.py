"""Files to definitions and back. Nothing here knows of Encoding."""

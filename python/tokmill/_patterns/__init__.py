"""Split patterns: the well-known ones, and a parser and compiler for any other."""

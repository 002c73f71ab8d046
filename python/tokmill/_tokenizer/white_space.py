"""Unicode's White_Space property. Python's `str.isspace` also accepts four separators."""

WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def is_white_space(char: str) -> bool:
    return char in WHITE_SPACE

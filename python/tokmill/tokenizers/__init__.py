"""tokenizers' classes for encoding and decoding, on tokmill. They do not need that package."""

from tokmill._native import Encoding
from tokmill.tokenizers._added_tokens import AddedToken
from tokmill.tokenizers._decode_stream import DecodeStream
from tokmill.tokenizers._tokenizer import Tokenizer

__all__ = ["AddedToken", "DecodeStream", "Encoding", "Tokenizer"]

"""The calls that put tokmill under tiktoken, transformers, tokenizers and the servers."""

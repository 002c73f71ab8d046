"""Conversations as tokens, with a mask of what a model should learn."""

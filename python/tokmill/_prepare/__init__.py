"""Writes token stores: the settings, the plan, the parts and the commit."""

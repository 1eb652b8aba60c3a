"""Stages chained into whole experiments."""

"""Plumbing with no statistics in it."""

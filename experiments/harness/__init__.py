"""Seeded, parallel, resumable runs, with their tables, slopes and figures."""

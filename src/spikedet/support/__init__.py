"""Plumbing that every layer may use: errors, files, text, the cache, parallel work and progress."""

"""Runs programs, and prices and reports what they did."""

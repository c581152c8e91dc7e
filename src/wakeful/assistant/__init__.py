"""Answers what is said to it. It prints nothing, and reports by events."""

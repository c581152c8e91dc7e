"""Transcripts as text, in each format."""

"""Decoding on the array: a few rows at a time, against pages that stream past every core."""

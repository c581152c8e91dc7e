"""Fuzzes what Wakeful parses itself."""

"""Generating text: steps, the prefix cache, batching, sampling, drafts and chat."""

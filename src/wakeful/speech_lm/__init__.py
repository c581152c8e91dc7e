"""LFM2.5-Audio's prompts, frames and audio."""

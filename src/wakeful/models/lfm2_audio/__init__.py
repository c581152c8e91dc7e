"""LFM2.5-Audio (Liquid AI, 2025): what surrounds the LFM2 backbone, so that it hears and speaks."""

"""OpenAI's wire format: its routes, Realtime sessions, errors and model names."""

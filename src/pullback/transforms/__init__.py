"""Walks over the tape and over captured graphs: derivatives, batching and control flow."""

"""One machine's share of a build: jobs go in, and vectors and verdicts come out. Knows no database.

    Job → decoder_pool → decoder (N processes) → slots → encoder_pool → encoder (one a device) → Encoded

`blame`, `budget` and `batching` are the decisions, as pure functions. `events` is what the outside sees.
"""

"""All SQL and all FAISS. Writers come in through `writer`, and readers through `database`.

The order of their steps is the commit protocol, in docs/architecture.md.
"""

"""What is known about a picture, beside what it shows.

    header ─┐
    sidecars├→ reader → record.Facts → store/facts.py          (in the decoder that has the file open)
    name ───┘
    positions → gazetteer → places                             (after the vectors, in a child of its own)
    pixels → text                                              (after those, as a job of its own kind)

Importing this package loads nothing, since every search needs `record` and `words`.
"""

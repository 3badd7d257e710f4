"""What differs between the folders and the index.

anchors → listing (rules) → scanner → messages → recorder, which alone runs in the supervisor
"""

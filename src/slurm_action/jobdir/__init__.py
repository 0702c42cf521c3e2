"""The job folder: its layout, its file formats, and its owner."""

"""The job folder: its layout, its file formats, its owner, and the scripts that are written into it."""

"""Files, processes, time, text and redaction. Nothing here knows of jobs."""

"""What a run is made of, and the decisions about it. Nothing here touches a file or a process."""

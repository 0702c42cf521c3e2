"""What runs on the node, and the folder through which the runner talks to it."""

"""What a node needs to know to run a command in an image. node/container.sh is the other half."""

"""What the volume plugins share."""

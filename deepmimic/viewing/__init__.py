"""Pictures, videos and the window."""

"""Video, frame, mask and flow files, in and out."""

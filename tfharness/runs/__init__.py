"""Training in a folder that can be stopped and resumed, and the metrics that it keeps."""

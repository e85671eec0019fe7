"""Looking into an install, a checkpoint, or the agreement of two TensorFlows."""

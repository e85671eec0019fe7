"""What Python and the libraries around TensorFlow have dropped, one file for each."""

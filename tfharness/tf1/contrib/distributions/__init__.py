"""The distributions that policies and models are made of, with TF 1.15's samples too.

TensorFlow Probability has them all, but draws other samples, and its classes don't mix with those
of `tf.distributions`.
"""

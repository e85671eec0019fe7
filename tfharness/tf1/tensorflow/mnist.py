"""`tensorflow.examples.tutorials.mnist.input_data`, which most tutorials start with."""

from __future__ import annotations

import gzip
import os
import urllib.request
from typing import Any, NamedTuple

import numpy as np
from tensorflow.compat import v1
from tensorflow.python.framework import random_seed

from tfharness.system.files import atomic_path

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"


class Datasets(NamedTuple):
    """The three parts of a data set."""

    train: Any
    validation: Any
    test: Any


class DataSet:
    """Images and labels, served in shuffled batches. Float images run from 0 to 1."""

    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = v1.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if fake_data:
            raise ValueError("fake_data isn't put back. Run the program with `--tf 1.15`.")
        # As TF 1 did. With no seed at all, this reseeds NumPy from the operating system.
        graph_seed, op_seed = random_seed.get_seed(seed)
        np.random.seed(graph_seed if seed is None else op_seed)
        if reshape:
            images = images.reshape(len(images), int(np.prod(images.shape[1:])))
        if v1.as_dtype(dtype) == v1.float32:
            images = images.astype(np.float32) * np.float32(1 / 255)
        self.images, self.labels = images, labels
        self.num_examples = len(images)
        self.epochs_completed = self._index_in_epoch = 0

    # Programs often assign the private names.
    _images = property(lambda self: self.images, lambda self, x: setattr(self, "images", x))
    _labels = property(lambda self: self.labels, lambda self, x: setattr(self, "labels", x))
    _num_examples = property(
        lambda self: self.num_examples, lambda self, x: setattr(self, "num_examples", x)
    )

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the next images and labels. A batch may span the end of an epoch."""
        start, end = self._index_in_epoch, self._index_in_epoch + batch_size
        if shuffle and start == self.epochs_completed == 0:
            self._shuffle()
        images, labels = self.images[start:end], self.labels[start:end]
        if end > self.num_examples:
            self.epochs_completed += 1
            if shuffle:
                self._shuffle()
            end -= self.num_examples
            images = np.concatenate([images, self.images[:end]])
            labels = np.concatenate([labels, self.labels[:end]])
        self._index_in_epoch = end
        return images, labels

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)
        self.images, self.labels = self.images[order], self.labels[order]


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    """Turn each label into a row with a single 1."""
    return np.eye(num_classes)[labels_dense.ravel()]


def extract_images(f: Any) -> np.ndarray:
    """Read an open, compressed IDX file of images, as `[n, rows, columns, 1]`."""
    return _read_idx(f, 3)[..., None]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    """Read an open, compressed IDX file of labels."""
    labels = _read_idx(f, 1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    """Give the file's path in the folder, after downloading it if it isn't there."""
    path = os.path.join(work_directory, filename)
    if not os.path.exists(path):
        with urllib.request.urlopen(source_url) as response, atomic_path(path) as temporary:
            temporary.write_bytes(response.read())
    return path


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = v1.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = DEFAULT_SOURCE_URL,
) -> Datasets:
    """Read MNIST's four files from `train_dir`. Those that aren't there are downloaded."""

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        names = (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
        images, labels = (maybe_download(name, train_dir, source_url + name) for name in names)
        with open(images, "rb") as image_file, open(labels, "rb") as label_file:
            return extract_images(image_file), extract_labels(label_file, one_hot)

    images, labels = read("train")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be from 0 to {len(images)}, not {validation_size}.")
    parts = [
        (images[validation_size:], labels[validation_size:]),
        (images[:validation_size], labels[:validation_size]),
        read("t10k"),
    ]
    return Datasets(*(DataSet(*part, fake_data, one_hot, dtype, reshape, seed) for part in parts))


def _read_idx(file: Any, axes: int) -> np.ndarray:
    data = gzip.GzipFile(fileobj=file).read()
    if data[:4] != bytes([0, 0, 8, axes]):
        raise ValueError(f"{getattr(file, 'name', 'This')} isn't one of MNIST's files.")
    shape = np.frombuffer(data, ">u4", axes, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * axes).reshape(shape)

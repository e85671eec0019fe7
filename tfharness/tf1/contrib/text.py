"""`tf.contrib.learn.preprocessing`: from documents to rows of word ids."""

from __future__ import annotations

import collections
import pickle
import re
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from tfharness.system.files import atomic_path

__all__ = ["CategoricalVocabulary", "VocabularyProcessor", "tokenizer"]

#: An acronym, the word before a capital, or any other word.
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|['\w\-]+")
_CONTAINERS = {("collections", "Counter"), ("collections", "defaultdict"), ("builtins", "int")}


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    """Split each document into words."""
    return map(_WORD.findall, iterator)


class CategoricalVocabulary:
    """Numbers words from 1, in order of appearance. Once it is frozen, a new word is 0."""

    def __init__(self, unknown_token: str = "<UNK>", support_reverse: bool = True) -> None:
        self._reverse_mapping = [unknown_token]
        self._mapping = {unknown_token: 0}
        self._freq: collections.Counter[str] = collections.Counter()
        self._freeze = False

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        """Take no more words, or take them again."""
        self._freeze = freeze

    def get(self, category: str) -> int:
        """Give a word's id."""
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: str, count: int = 1) -> None:
        """Count a word."""
        if self.get(category):
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keep the words whose counts lie between the two, and number the commonest first."""
        ranked = sorted(self._freq.items(), key=lambda item: (-item[1], item[0]))
        kept = {word: n for word, n in ranked if n > min_frequency and not 0 < max_frequency <= n}
        self._freq = collections.Counter(kept)
        self._reverse_mapping[1:] = kept
        self._mapping = {word: place for place, word in enumerate(self._reverse_mapping)}

    def reverse(self, class_id: int) -> str:
        """Give an id's word."""
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    """Turns documents into rows of `max_document_length` ids, padded with 0."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[str], unused_y: object = None) -> VocabularyProcessor:
        """Learn the words."""
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def transform(self, raw_documents: Iterable[str]) -> Iterator[np.ndarray]:
        """Yield each document's row."""
        for words in self._tokenizer(raw_documents):
            ids = [self.vocabulary_.get(word) for word in list(words)[: self.max_document_length]]
            yield np.array(ids + [0] * (self.max_document_length - len(ids)), np.int64)

    def fit_transform(self, raw_documents: Any, unused_y: object = None) -> Iterator[np.ndarray]:
        """Learn the words, and yield each document's row."""
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        """Yield each row's words, as a text."""
        return (" ".join(map(self.vocabulary_.reverse, row)) for row in documents)

    def save(self, filename: str) -> None:
        """Write it to a file."""
        with atomic_path(filename) as temporary:
            temporary.write_bytes(pickle.dumps(self, protocol=3))

    @classmethod
    def restore(cls, filename: str) -> VocabularyProcessor:
        """Read what `save` wrote, here or on TF 1."""
        with open(filename, "rb") as file:
            return _Reader(file).load()


class _Reader(pickle.Unpickler):
    """Makes nothing but a vocabulary, so that a file can't run code."""

    def find_class(self, module: str, name: str) -> Any:
        if name in __all__:
            return globals()[name]
        if (module, name) in _CONTAINERS:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(
            f"This vocabulary names {module}.{name}, which loading it could run. "
            "Run the program with `--tf 1.15`."
        )

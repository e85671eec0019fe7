"""Reading XML that may come from anyone."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from deepmimic.character.description import DescriptionError
from tfharness.system.text import read_text


def read_xml(path: Path, max_bytes: int) -> Element:
    """The top element of a file. Prefixes stay part of the tags, since URDFs seldom declare them.

    Raises:
        DescriptionError: If it isn't XML, or declares an entity. Entities can swell a small file
            past any memory, or pull in other files.
    """

    def refuse_entity(name: str, *_: object) -> None:
        raise DescriptionError(f"it declares the XML entity {name[:40]!r}, and the limit is none")

    text = read_text(path, max_bytes).rstrip("\0 \n")  # some exporters end with a NUL
    builder = TreeBuilder()
    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    content = text.lstrip()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        line = error.lineno + text.count("\n", 0, len(text) - len(content))
        problem = expat.ErrorString(error.code)
        raise DescriptionError(f"it isn't valid XML at line {line}: {problem}") from None
    return builder.close()

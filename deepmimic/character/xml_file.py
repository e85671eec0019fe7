"""Reading XML that may come from anyone."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler

from defusedxml import DefusedXmlException, sax

from deepmimic.character.description import DescriptionError, read_bytes


def read_xml(path: Path, max_bytes: int) -> Element:
    """A file's tags and attributes. Prefixes stay in the tags, since URDFs seldom declare them.

    Raises:
        DescriptionError: If it isn't XML, or declares an entity. Entities can swell a small file
            past any memory, or pull in other files.
    """
    data = read_bytes(path, max_bytes)
    if b"\0" not in data[:4]:  # In UTF-16, NUL is half of a character.
        data = data.rstrip(b"\0\r\n ").lstrip()  # as some exporters pad their files
    builder = TreeBuilder()
    handler = ContentHandler()
    vars(handler).update(
        startElement=lambda tag, attributes: builder.start(tag, dict(attributes)),
        endElement=builder.end,
    )
    try:
        sax.parseString(data, handler)
    except SAXParseException as error:
        problem = f"line {error.getLineNumber()}: {error.getMessage()}"
        raise DescriptionError(f"it isn't valid XML at {problem}") from None
    except DefusedXmlException:
        raise DescriptionError("it declares an XML entity, and the limit is none") from None
    except (LookupError, ValueError) as error:
        raise DescriptionError(f"its encoding can't be read ({error})") from None
    return builder.close()

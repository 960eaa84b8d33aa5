"""XML parsing for network files. Entities are rejected, and no external file is fetched."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from bnspark.persistence.formats.declarations import NetworkFormatError

_XML_DECLARATION = re.compile(r"\s*+<\?xml\s[^>]*+>", re.IGNORECASE)


def parse_document(text: str) -> Element:
    """Return the root element. Raises NetworkFormatError if `text` is not valid XML."""
    # The text is already decoded, and expat rejects an indented or upper-case declaration.
    if declaration := _XML_DECLARATION.match(text):
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    parser = DefusedXMLParser(forbid_entities=True, forbid_external=True)
    parser.parser.specified_attributes = True  # A DTD's defaults would be copied into every element.
    try:
        parser.feed(text)
        return parser.close()
    except DefusedXmlException:
        raise NetworkFormatError(
            "it declares an entity or refers to an external file, which is not allowed."
        ) from None
    except (ParseError, ValueError, LookupError) as error:
        raise NetworkFormatError(f"it is not valid XML ({error}).") from None

"""The text of an attached file. Nothing here raises, whatever the bytes."""

from polling.mail.documents.processes import can_read_documents
from polling.mail.documents.reading import is_quick_to_read, read_text
from polling.mail.documents.result import FileText

__all__ = ["FileText", "can_read_documents", "is_quick_to_read", "read_text"]

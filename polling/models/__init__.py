from polling.models.activity import Activity
from polling.models.delivery import Delivery
from polling.models.message import Body, StoredMessage
from polling.models.notice import Notice
from polling.models.place import Cursor, Place
from polling.models.sweep import Sweep

__all__ = ["Activity", "Body", "Cursor", "Delivery", "Notice", "Place", "StoredMessage", "Sweep"]

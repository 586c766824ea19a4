from polling.admin import messages

__all__ = ["messages"]

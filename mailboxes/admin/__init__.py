from mailboxes.admin import mailbox, server, workspace

__all__ = ["mailbox", "server", "workspace"]

from polling.admin import deliveries, mailbox_panel, messages, skipped, sweeps, verdicts

__all__ = ["deliveries", "mailbox_panel", "messages", "skipped", "sweeps", "verdicts"]

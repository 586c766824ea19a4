"""From due mailboxes to stored mail: `run` claims and starts each `poll`, which calls `store`."""

from django.db import connection


def drop_broken_connection() -> None:
    """After an error, let the next query reconnect if the database has gone away meanwhile."""
    if connection.connection and not connection.in_atomic_block and not connection.is_usable():
        connection.close()

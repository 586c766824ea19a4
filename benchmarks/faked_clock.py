"""The site's settings, with a time.sleep that works under libfaketime 0.9.10."""

import select
import time

from config.settings import *  # noqa: F403

time.sleep = lambda seconds: select.select([], [], [], seconds)

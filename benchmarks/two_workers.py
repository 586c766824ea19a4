from config.settings import *  # noqa: F403
from config.settings import Q_CLUSTER

Q_CLUSTER["workers"] = 2

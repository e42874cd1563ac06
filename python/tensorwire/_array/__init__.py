"""The array API standard, a module for each chapter."""

# ruff: noqa: F403

from .searching import *
from .sets import *
from .sorting import *
from .statistics import *
from .utility import *

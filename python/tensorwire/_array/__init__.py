"""The array API standard, a module for each chapter."""

# ruff: noqa: F403

from .constants import *
from .creation import *
from .data_types import *
from .elementwise import *
from .indexing import *
from .inspection import *
from .linear_algebra import *
from .manipulation import *
from .searching import *
from .sets import *
from .sorting import *
from .statistics import *
from .utility import *

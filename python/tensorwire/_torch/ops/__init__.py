"""The table of ATen ops. Importing this fills it."""

from . import creation as creation
from . import elementwise as elementwise
from . import indexing as indexing
from . import layers as layers
from . import layout as layout
from . import products as products
from . import reductions as reductions
from . import resampling as resampling
from . import windows as windows

from .chakra.groups import describe_groups as describe_groups
from .describe import describe_trace as describe_trace
from .formats import FORMATS as FORMATS
from .formats import ForeignFileError as ForeignFileError
from .formats import inspect_trace as inspect_trace
from .formats import is_trace as is_trace
from .formats import read_trace as read_trace

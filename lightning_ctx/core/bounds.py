"""Numbers with bounds, for the type hints of settings and of networks' constructors."""

import math
from typing import Annotated

from annotated_types import Ge, Gt, Interval

Positive = Annotated[int, Gt(0)]
Count = Annotated[int, Ge(0)]
NonNegative = Annotated[float, Interval(ge=0, lt=math.inf)]
Share = Annotated[float, Interval(ge=0, le=1)]

"""Names for arrays, which say what an index counts and what each axis holds.

Rows and columns are those of the table at hand. A feature is a set of columns, which are kept or
dropped together. Encoding turns each column into one or more input positions of a model.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

RowIndex = Annotated[np.ndarray, "numbers of rows"]
ColumnIndex = Annotated[np.ndarray, "numbers of columns"]
FeatureIndex = Annotated[np.ndarray, "numbers of features"]
PositionIndex = Annotated[np.ndarray, "numbers of input positions"]
FeaturePositions = Sequence[PositionIndex]  # One for each feature.

PerFeature = Annotated[np.ndarray, "features"]
Cells = Annotated[np.ndarray, "rows columns"]  # Typed, but not yet encoded.
Outputs = Annotated[np.ndarray, "rows outputs"]
SwappedOutputs = Annotated[np.ndarray, "features rows outputs"]

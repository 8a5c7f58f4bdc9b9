# %%
# Runs unseen before each Python tutorial, and changes no result.
import logging
import warnings

import pandas as pd
from matplotlib import rcParams
from matplotlib_inline.backend_inline import set_matplotlib_formats

pd.set_option("display.width", 116, "display.max_columns", 30, "display.notebook_repr_html", False)
rcParams["figure.dpi"] = 80
set_matplotlib_formats("png", metadata={"Software": None}, pil_kwargs={"optimize": True})
# PyMC logs its timings; its warnings still come through.
logging.disable(logging.INFO)
# Bambi 0.21 reads an attribute that xarray has deprecated.
warnings.filterwarnings("ignore", "DataTree.ds is deprecated", FutureWarning, "bambi")
# PyMC 5, when installed by pip, finds no BLAS. These models are too small to need one.
warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS", UserWarning, "pytensor")

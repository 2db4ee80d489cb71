import os

import torch

os.environ["MPLBACKEND"] = "Agg"
# Tests run in several processes, and extra threads would only fight over the cores.
torch.set_num_threads(1)

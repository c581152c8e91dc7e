import numpy as np


class v8bfp16ebs8(np.generic):
    pass

"""GPyTorch kernels, and the low-rank bases and function draws derived from them."""

from addgp.kernels.bases import SectionBasis, TensorBasis
from addgp.kernels.families import KERNELS, product_kernel, product_kernels
from addgp.kernels.fourier import FourierDraw
from addgp.kernels.product import Component, ProductKernel

__all__ = [
    "KERNELS",
    "Component",
    "FourierDraw",
    "ProductKernel",
    "SectionBasis",
    "TensorBasis",
    "product_kernel",
    "product_kernels",
]

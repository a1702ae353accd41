"""ManifoldE (Xiao, Huang and Zhu 2016): a relation's answers lie on a manifold, M = radius².

This is what its two forms, the sphere and the hyperplane, share: the residual and the kernels.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, TWO
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array, library
from pbg_rs.models.base import Model, Parameters, option
from pbg_rs.models.metrics import METRICS, Metric

KERNELS = ("linear", "polynomial", "gaussian")
LINEAR, POLYNOMIAL, GAUSSIAN = range(len(KERNELS))


class ManifoldOptions(NamedTuple):
    kernel: int
    degree: int
    shift: np.float32
    decay: np.float32
    squared_residual: bool
    absolute: bool = False


@inlined
def kernel_and_slope(options: ManifoldOptions, measured: Any) -> tuple[Any, Any]:
    """K, from the dot product or squared distance of its arguments, and its derivative."""
    if options.kernel == LINEAR:
        return measured, ONE
    if options.kernel == GAUSSIAN:
        value = np.exp(-options.decay * measured)
        return value, -options.decay * value
    base, power = measured + options.shift, ONE
    for _ in range(options.degree - 1):
        power *= base
    return power * base, np.float32(options.degree) * power


@inlined
def residual_score(options: ManifoldOptions, radius: Row, manifold: Any) -> Any:
    residual = manifold - radius[0] * radius[0]
    return -(residual * residual if options.squared_residual else abs(residual))


@inlined
def residual_gradient(
    options: ManifoldOptions, radius: Row, manifold: Any, d_score: Any, d_radius: Row
) -> Any:
    """Add to `d_radius`, and return the gradient for M."""
    residual = manifold - radius[0] * radius[0]
    d_manifold = -d_score * (TWO * residual if options.squared_residual else np.sign(residual))
    d_radius[0] -= TWO * radius[0] * d_manifold
    return d_manifold


@attrs.frozen(kw_only=True, slots=False)
class ManifoldE(Model):
    residual: str = option(
        "absolute", "How the gap between M and radius² is scored.", ("absolute", "squared")
    )
    initial_radius: float = option(
        0.3,
        "Where each relation's radius starts. A small one is safe; a large one may learn little.",
    )
    kernel: str = option(
        "linear",
        "K(a, b): a·b, (a·b + kernel_shift)^kernel_degree, or exp(−‖a − b‖² / kernel_width²).",
        KERNELS,
    )
    kernel_degree: int = option(2, "The polynomial kernel's degree.")
    kernel_shift: float = option(2.0, "The polynomial kernel's constant.")
    kernel_width: float = option(1.5, "The Gaussian kernel's σ.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.kernel_degree < 1 or self.kernel_width <= 0 or self.initial_radius <= 0:
            raise ValueError("kernel_degree, kernel_width and initial_radius must be above 0.")
        owners = {"kernel_degree": POLYNOMIAL, "kernel_shift": POLYNOMIAL, "kernel_width": GAUSSIAN}
        for key, owner in owners.items():
            is_default = getattr(self, key) == attrs.fields_dict(ManifoldE)[key].default
            if self.kernel != KERNELS[owner] and not is_default:
                raise ValueError(f"{key} has no effect unless kernel is {KERNELS[owner]!r}.")

    @property
    def metric(self) -> Metric:
        by_kernel = {"polynomial": "dot", "gaussian": "squared_l2"}
        return METRICS[by_kernel.get(self.kernel, self.comparator)]

    def apply_kernel(self, measured: Array) -> Array:
        if self.kernel == "polynomial":
            return (measured + self.kernel_shift) ** self.kernel_degree
        if self.kernel == "gaussian":
            return library(measured).exp(-measured / self.kernel_width**2)
        return measured

    @property
    def kernel_gain(self) -> float:
        """About how much the kernel stretches differences, and so the margins that suit it."""
        degree = self.kernel_degree if self.kernel == "polynomial" else 1
        return degree * (abs(self.kernel_shift) + 0.5) ** (degree - 1)

    def _defaults_for(self, margin: float) -> dict[str, float]:
        """Given the margin that suits the linear kernel and the absolute residual."""
        margin = (self.kernel_gain * margin) ** (2 if self.residual == "squared" else 1)
        suited = {"margin": margin, "limit": margin, "adversarial_temperature": 2 / margin}
        suited["softmax_scale"] = 6 / margin
        return Model.defaults(self) | suited

    def initial_relations(self, noise: Parameters) -> Parameters:
        return {"radius": self.initial_radius}

    def manifold(self, measured: Array, offset: Array) -> Array:
        """M, from the metric's value."""
        raise NotImplementedError

    def link(self, r: Parameters, measured: Array, offset: Array) -> Array:
        gap = self.manifold(measured, offset) - r["radius"] ** 2
        return -(gap**2 if self.residual == "squared" else abs(gap))

    def fused_options(self) -> ManifoldOptions:
        return ManifoldOptions(
            kernel=KERNELS.index(self.kernel),
            degree=self.kernel_degree,
            shift=np.float32(self.kernel_shift),
            decay=np.float32(self.kernel_width**-2),
            squared_residual=self.residual == "squared",
        )

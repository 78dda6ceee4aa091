"""The calls of the atlas, by family. To add one, add a line; `inputs.py` says what the parameters are."""

from __future__ import annotations

from typing import Any

from workbench.catalogue.atlas.entry import EVERY, INEXACT, ORDERED, Entry
from workbench.catalogue.atlas.inputs import BINS

_REDUCTIONS = (
    Entry("sum(x)", lambda x: x.sum(), EVERY),
    Entry("sum(m, axis=0)", lambda m: m.sum(axis=0)),
    Entry("sum(m, axis=1)", lambda m: m.sum(axis=1)),
    Entry("nansum(x)", lambda cupy, x: cupy.nansum(x)),
    Entry("prod(x)", lambda factors: factors.prod()),
    Entry("max(x)", lambda x: x.max()),
    Entry("argmax(x), with ties", lambda x: x.round().argmax()),
    Entry("trace(m)", lambda m: m.trace()),
    Entry("trapezoid(x)", lambda cupy, x: cupy.trapezoid(x)),
    Entry("add.reduceat(x, starts)", lambda cupy, x, bins: cupy.add.reduceat(x, bins * (x.size // BINS))),
    Entry("special.logsumexp(x)", lambda special, x: special.logsumexp(x)),
)

_SCANS = (
    Entry("cumsum(x)", lambda cupy, x: cupy.cumsum(x), EVERY),
    Entry("x.cumsum()", lambda x: x.cumsum()),
    Entry("cumsum(x, axis=0)", lambda x: x.cumsum(axis=0), INEXACT),
    Entry("cumsum(m, axis=0)", lambda m: m.cumsum(axis=0)),
    Entry("cumsum(m, axis=1)", lambda m: m.cumsum(axis=1)),
    Entry("cumprod(x)", lambda cupy, factors: cupy.cumprod(factors), INEXACT),
    Entry("cumprod(x, axis=0)", lambda factors: factors.cumprod(axis=0)),
    Entry("nancumsum(x)", lambda cupy, x: cupy.nancumsum(x)),
    Entry("add.accumulate(x)", lambda cupy, x: cupy.add.accumulate(x)),
    Entry("unwrap(x)", lambda cupy, x: cupy.unwrap(3 * x)),
)

_SORTING = (
    Entry("sort(x)", lambda cupy, x: cupy.sort(x)),
    Entry("argsort(x), with ties", lambda x: x.round().argsort()),
    Entry("lexsort(keys)", lambda cupy, x, y: cupy.lexsort(cupy.stack([x, y.round()])), largest=1 << 18),
    Entry("partition(x, 8)", lambda cupy, x: cupy.partition(x, 8), largest=1 << 18),
    Entry("argpartition(x, 8), with ties", lambda x: x.round().argpartition(8), largest=1 << 18),
    Entry("unique(x), with all indices", lambda cupy, x: cupy.unique(x.round(), True, True, True)),
    Entry("searchsorted(bins, x)", lambda bins, x: bins.searchsorted(x)),
)


def _assign(out: Any, index: Any, x: Any) -> None:
    out[index] = x


def _shift(copy: Any) -> None:
    copy[1:] = copy[:-1]


def _increment(out: Any, index: Any, x: Any) -> None:
    out[index] += x


_INDEXING = (
    Entry(
        "add.at(out, index, x)", lambda out, cupy, index, x: cupy.add.at(out, index, x), ORDERED, largest_half=1 << 18
    ),
    Entry("add.at(out, index, rows)", lambda out_rows, cupy, index, m: cupy.add.at(out_rows, index[: len(m)], m)),
    Entry("add.at(out, index, 0.1)", lambda out, cupy, index: cupy.add.at(out, index, 0.1)),
    Entry("maximum.at(out, index, x)", lambda out, cupy, index, x: cupy.maximum.at(out, index, x)),
    Entry("out[index] = x", _assign, EVERY),
    Entry("out[index] += x", _increment),
    Entry("x[1:] = x[:-1]", _shift),
    Entry("copyto(x[1:], x[:-1])", lambda copy, cupy: cupy.copyto(copy[1:], copy[:-1])),
    Entry("put(out, index, x)", lambda out, cupy, index, x: cupy.put(out, index, x)),
    Entry("put_along_axis(out, index, x, 0)", lambda out, cupy, index, x: cupy.put_along_axis(out, index, x, 0)),
    Entry("x[index]", lambda x, index: x[index]),
    Entry("x[x > 0]", lambda x: x[x > 0]),
    Entry("nonzero(x > 0)", lambda x: (x > 0).nonzero()),
)

_STATISTICS = (
    Entry("mean(x)", lambda x: x.mean()),
    Entry("var(x)", lambda x: x.var()),
    Entry("median(x)", lambda cupy, x: cupy.median(x), largest=1 << 18),
    Entry("percentile(x, 90)", lambda cupy, x: cupy.percentile(x, 90)),
    Entry("average(x, weights=w)", lambda cupy, x, factors: cupy.average(x, weights=factors)),
    Entry("cov(m)", lambda cupy, m: cupy.cov(m)),
    Entry("bincount(index)", lambda cupy, index: cupy.bincount(index), ("int32",)),
    Entry("bincount(index, weights=x)", lambda cupy, index, x: cupy.bincount(index, x)),
    Entry("histogram(x)", lambda cupy, x: cupy.histogram(x, BINS)),
    Entry("histogram(x, weights=y)", lambda cupy, x, y: cupy.histogram(x.real, BINS, weights=y), INEXACT),
    Entry("histogram2d(x, y, weights=x)", lambda cupy, x, y: cupy.histogram2d(x, y, weights=x)),
)

_SPARSE = (
    Entry("csr @ v", lambda a, v: a @ v, INEXACT),
    Entry("csr @ v, long rows", lambda wide, y: wide @ y[: wide.shape[1]]),
    Entry("csr.T @ v", lambda a, v: a.T @ v, INEXACT),
    Entry("v @ csr", lambda a, v: v @ a),
    Entry("csr @ dense", lambda a, block: a @ block),
    Entry("csr @ dense, long rows", lambda wide, y: wide @ y[: wide.nnz].reshape(4, -1).T, largest=1 << 18),
    Entry("csr.T @ dense", lambda a, block: a.T @ block, INEXACT),
    Entry("csr @ csr", lambda a: a @ a, largest=1 << 18),
    Entry("csr @ csr, long rows", lambda wide: wide @ wide.T, largest=1 << 16),
    Entry("csr + csr.T", lambda a: a + a.T),
    Entry("csr.sum(axis=0)", lambda a: a.sum(axis=0)),
    Entry("csr.sum(axis=1)", lambda a: a.sum(axis=1)),
    Entry("csr.tocsc()", lambda a: a.tocsc()),
    Entry("csr[:, columns]", lambda wide, index: wide[:, index[:BINS] % wide.shape[1]], largest=1 << 18),
    Entry("coo.tocsr(), with duplicates", lambda coo: coo.tocsr(), INEXACT, largest=1 << 18),
    Entry("linalg.cg(csr, v)", lambda linalg, system, v: linalg.cg(system, v, maxiter=3)[0], largest=1 << 18),
    Entry("linalg.lsmr(csr, v)", lambda linalg, a, v: linalg.lsmr(a, v, maxiter=2)[0], largest=1 << 18),
    Entry(
        "linalg.spsolve_triangular(csr, v)",
        lambda linalg, lower, v: linalg.spsolve_triangular(lower, v),
        largest=1 << 18,
    ),
    Entry(
        "linalg.spsolve_triangular(csc, v)",
        lambda linalg, upper, v: linalg.spsolve_triangular(upper, v, lower=False),
        largest=1 << 18,
    ),
)

_LINEAR_ALGEBRA = (
    Entry("dot(x, y)", lambda x, y: x.dot(y), INEXACT),
    Entry("m @ vector", lambda m: m @ m[0]),
    Entry("m @ m", lambda m: m @ m, ("float16", *INEXACT)),
    Entry("m @ m.T, long rows", lambda x: (rows := x[: x.size // 8 * 8].reshape(8, -1)) @ rows.T),
    Entry("einsum('ij,ij->j', m, m)", lambda cupy, m: cupy.einsum("ij,ij->j", m, m)),
    Entry("linalg.norm(x)", lambda cupy, x: cupy.linalg.norm(x)),
    Entry("linalg.solve(m, v)", lambda cupy, m: cupy.linalg.solve(m, m[0]), largest=1 << 18),
    Entry("linalg.inv(m)", lambda cupy, m: cupy.linalg.inv(m), largest=1 << 18),
    Entry("linalg.slogdet(m)", lambda cupy, m: tuple(cupy.linalg.slogdet(m)), largest=1 << 18),
    Entry("linalg.cholesky(m)", lambda cupy, spd: cupy.linalg.cholesky(spd), largest=1 << 18),
    Entry("linalg.qr(m)", lambda cupy, m: tuple(cupy.linalg.qr(m)), largest=1 << 16),
    Entry("linalg.eigh(m)", lambda cupy, spd: tuple(cupy.linalg.eigh(spd)), largest=1 << 16),
    Entry("linalg.svd(m)", lambda cupy, m: tuple(cupy.linalg.svd(m)), largest=1 << 14),
)

_FFT = (
    Entry("fft.fft(x)", lambda cupy, x: cupy.fft.fft(x), INEXACT),
    Entry("fft.rfft(x)", lambda cupy, x: cupy.fft.rfft(x)),
    Entry("fft.ifft2(m)", lambda cupy, m: cupy.fft.ifft2(m)),
    Entry("convolve(x, y[:32])", lambda cupy, x, y: cupy.convolve(x, y[:32])),
    Entry("signal.fftconvolve(m, kernel)", lambda signal, m: signal.fftconvolve(m, m[:5, :5]), largest=1 << 18),
)

_NDIMAGE = (
    Entry("ndimage.gaussian_filter(m, 2)", lambda ndimage, m: ndimage.gaussian_filter(m, 2)),
    Entry("ndimage.median_filter(m, 3)", lambda ndimage, m: ndimage.median_filter(m, 3)),
    Entry("ndimage.zoom(m, 1.5)", lambda ndimage, m: ndimage.zoom(m, 1.5, order=1)),
    Entry("ndimage.label(m > 0)", lambda ndimage, m: ndimage.label(m > 0)[0], largest=1 << 18),
    Entry("ndimage.sum_labels(m, labels, index)", lambda ndimage, m, labels, bins: ndimage.sum_labels(m, labels, bins)),
    Entry("ndimage.mean(m, labels, index)", lambda ndimage, m, labels, bins: ndimage.mean(m, labels, bins)),
    Entry("ndimage.variance(m, labels, index)", lambda ndimage, m, labels, bins: ndimage.variance(m, labels, bins)),
    Entry(
        "ndimage.center_of_mass(m, labels, index)",
        lambda ndimage, cupy, m, labels, bins: cupy.asarray(ndimage.center_of_mass(m, labels, bins[:8])),
        largest=1 << 18,
    ),
    Entry(
        "ndimage.maximum(m, labels, index)",
        lambda ndimage, m, labels, bins: ndimage.maximum(m, labels, bins),
        largest=1 << 18,
    ),
)


def _neighbours(spatial: Any, points: Any) -> Any:
    neighbours = spatial.Delaunay(points).vertex_neighbor_vertices
    return neighbours() if callable(neighbours) else neighbours  # a method in CuPy, a property in SciPy


_SPATIAL = (
    Entry("Delaunay(points)", lambda spatial, points: spatial.Delaunay(points).simplices, ("float64",), 1 << 14),
    Entry("Delaunay.vertex_neighbor_vertices()", _neighbours, ("float64",), 1 << 10),
)

FAMILIES = {
    "reductions": _REDUCTIONS,
    "scans": _SCANS,
    "sorting": _SORTING,
    "indexing": _INDEXING,
    "statistics": _STATISTICS,
    "sparse": _SPARSE,
    "linear algebra": _LINEAR_ALGEBRA,
    "FFT": _FFT,
    "ndimage": _NDIMAGE,
    "spatial": _SPATIAL,
}


def names() -> list[str]:
    """The calls that `run` measures."""
    return [entry.name for entries in FAMILIES.values() for entry in entries]

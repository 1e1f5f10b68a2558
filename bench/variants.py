"""Workloads that differ from the main ones in one respect, to show that no fast path is narrow."""

from dataclasses import replace
from functools import partial

import synthetic
from workloads import WORKLOADS, Field, Workload

_MNIST, _CRITEO, _HIGGS = (WORKLOADS[name] for name in ("mnist-csv", "criteo-tsv", "higgs-csv"))


def _integers(
    name: str, batches: int, *, width: int, digits: int, signed: bool = False, csv: bool = True
) -> Workload:
    dtype = "int32" if csv and digits < 10 else "int64"
    return Workload(
        name,
        (Field("label", dtype), Field("values", dtype, (width,))),
        partial(synthetic.integers, width=width, digits=digits, signed=signed),
        batches_per_file=batches,
        delimiter="," if csv else None,
    )


# Each comes to 100 MB or more.
VARIANTS = {
    workload.name: workload
    for workload in (
        _integers("5-columns-csv", 1800, width=4, digits=3),
        _integers("100-columns-csv", 100, width=99, digits=3),
        _integers("2000-columns-csv", 5, width=1999, digits=3),
        _integers("negative-csv", 60, width=99, digits=6, signed=True),
        _integers("wide-csv", 30, width=99, digits=18, signed=True),
        _integers("wide-tfrecord", 40, width=99, digits=18, signed=True, csv=False),
        replace(_HIGGS, name="shortest-floats-csv", float_format=None),
        replace(
            _HIGGS,
            name="four-places-csv",
            draw=synthetic.higgs_four_places,
            float_format="%.4f",
            batches_per_file=128,
        ),
        replace(
            _HIGGS,
            name="float64-csv",
            fields=tuple(replace(field, dtype="float64") for field in _HIGGS.fields),
            draw=synthetic.doubles,
            float_format=None,
            batches_per_file=48,
        ),
        replace(_MNIST, name="mnist-quoted-csv", quoted=("int32",), batches_per_file=12),
        replace(_CRITEO, name="criteo-quoted-tsv", quoted=("int32", "string"), batches_per_file=96),
        replace(_MNIST, name="mnist-crlf-csv", line_end="\r\n", batches_per_file=18),
        replace(_CRITEO, name="criteo-crlf-tsv", line_end="\r\n", batches_per_file=128),
        replace(
            WORKLOADS["criteo-tfrecord"],
            name="shuffled-keys-tfrecord",
            shuffled_keys=True,
            batches_per_file=48,
        ),
    )
}

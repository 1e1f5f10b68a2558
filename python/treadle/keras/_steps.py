"""Runs a model's `train_step` or `test_step` on the elements of `Rows`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from treadle._errors import Error
from treadle.keras import _adjustments, _shares
from treadle.keras._models import (
    is_keras_3,
    layers_of,
    metric_variables,
    model_variables,
    optimizer_variables,
    overrides,
)
from treadle.keras._rows import Rows

_plain = tf.autograph.experimental.do_not_convert


class Steps:
    """Takes steps over one iteration of a feed.

    Attributes:
        fetched: How many elements the iteration has given.
        has_ended: Whether it has been found to have no more.
    """

    def __init__(self, function: StepFunction, rows: Rows) -> None:
        self._function, self._iterator = function, iter(rows.dataset)
        self.fetched, self.has_ended = 0, False

    def take(self, limit: int) -> tuple[int, dict[str, Any]]:
        """Returns how many steps it took, which is `limit` until the end, and their logs."""
        fetched, taken, logs = self._function.execute(self._iterator, tf.constant(limit))
        self.fetched += int(fetched)
        self.has_ended = int(taken) < limit
        return int(taken), self._function.in_order(logs)


class StepFunction:
    """A model's traced steps. Making one builds the model, and takes no batch for that."""

    def __init__(self, keras: Any, model: Any, is_training: bool, element_spec: Any) -> None:
        self._keras, self._model, self._is_training = keras, model, is_training
        self._strategy = model.distribute_strategy
        # The logs that are the results of metrics. They are read once, after an execution's steps.
        self._of_metrics: set[str] | None = None
        self._tracks_loss = False
        self._order: list[str] = []
        self._logs: Any = None
        self._model_step = model.train_step if is_training else model.test_step
        if not is_keras_3(keras) and not model.run_eagerly:  # only tf-keras uses AutoGraph
            autograph = tf.__internal__.autograph
            self._model_step = autograph.tf_convert(
                self._model_step, autograph.control_status_ctx()
            )
        self.execute: Any = self._execute_eagerly
        _check_scope(keras, model)
        if not model.run_eagerly:
            # The first trace makes the variables, of which the second must know from its start.
            (data, rows), all_rows = element_spec, tf.TensorSpec([], tf.int32)
            first = tf.function(_plain(self._step))
            self._logs = first.get_concrete_function(data, rows, all_rows).structured_outputs
            self.execute = tf.function(_plain(self._execute_in_graph))

    def in_order(self, logs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: logs[name] for name in self._order if name in logs}

    def _step(self, data: Any, rows: Any, all_rows: Any) -> Any:
        """Takes a step on every replica. Returns the logs that are not among `_of_metrics`."""
        model, strategy = self._model, self._strategy
        if strategy.num_replicas_in_sync == 1:
            step = self._model_step
            if model.jit_compile:
                step = tf.function(step, jit_compile=True)
            logs = _flat(strategy.experimental_local_results(strategy.run(step, (data,)))[0])
            self._order = list(logs)
        else:
            with _adjustments.adjusted(self._keras, model):
                parts = strategy.run(_plain(self._step_on_replica), (data, rows, all_rows))
            if self._of_metrics is None:
                self._of_metrics = self._find_metrics(set(parts))
            own = sorted(parts.keys() - self._of_metrics)
            logs = {name: strategy.reduce("SUM", parts[name], None) for name in own}
        counter = getattr(model, "_train_counter" if self._is_training else "_test_counter", None)
        if counter is not None:  # tf-keras's TensorBoard numbers its summaries by it
            counter.assign_add(1)
        return logs

    def _step_on_replica(self, data: Any, rows: Any, all_rows: Any) -> Any:
        model = self._model
        has_own_step = overrides(self._keras, model, "train_step", "test_step", "compute_loss")
        # Only the first trace checks the losses, since that would slow down the graph that is run.
        replica = _shares.Replica(rows, all_rows, has_own_step, is_first=self._logs is None)
        if is_keras_3(self._keras):
            _shares.keep_added_losses_apart(model)
        with tf.variable_creator_scope(_create_at_once), replica.without_filler(model):
            logs = _flat(self._model_step(data))
        if self._is_training:
            _adjustments.check_training(replica)
            replica.average_moving_statistics(self._keras, model)
        self._order, self._tracks_loss = list(logs), replica.has_tracked_loss
        return {name: replica.part_of_mean(value) for name, value in logs.items()}

    def _find_metrics(self, names: set[str]) -> set[str]:
        results = set(self._results())
        # A step of the script's own may return a loss that it has not given to Keras's metric.
        if results == names or self._tracks_loss:
            return results & names
        return (results & names) - {"loss"}

    def _results(self) -> dict[str, Any]:
        """Returns the metrics' values for the rows of all replicas."""
        model, strategy = self._model, self._strategy
        if is_keras_3(self._keras) and all(map(_shares.is_summed, metric_variables(model))):
            results = strategy.run(_plain(lambda: _flat(_shares.results_of_all(model))))
            return dict(strategy.experimental_local_results(results)[0])
        with strategy.scope():  # each read of a variable is an all-reduce of its own
            return _flat(model.get_metrics_result())

    def _count(self, rows: Any) -> Any:
        # Collective operations on GPUs take no int32.
        rows = self._strategy.run(_plain(lambda own: tf.cast(own, tf.float32)), (rows,))
        return tf.cast(self._strategy.reduce("SUM", rows, None), tf.int32)

    def _execute_eagerly(self, iterator: Any, limit: Any) -> Any:
        fetched, taken, logs = 0, 0, {}
        while taken < limit and (element := iterator.get_next_as_optional()).has_value():
            data, rows = element.get_value()
            all_rows = self._count(rows)
            fetched += 1
            if all_rows > 0:
                taken, logs = taken + 1, self._step(data, rows, all_rows)
        return fetched, taken, self._with_metrics(logs)

    def _execute_in_graph(self, iterator: Any, limit: Any) -> Any:
        def fetch(_: Any, fetched: Any, taken: Any, logs: Any) -> Any:
            element = iterator.get_next_as_optional()

            def step() -> Any:
                data, rows = element.get_value()
                all_rows = self._count(rows)
                # A step without rows would still move an optimizer that has momentum.
                return tf.cond(
                    all_rows > 0,
                    lambda: (True, fetched + 1, taken + 1, self._step(data, rows, all_rows)),
                    lambda: (True, fetched + 1, taken, logs),
                )

            return tf.cond(element.has_value(), step, lambda: (False, fetched, taken, logs))

        shapes = {name: value.shape for name, value in self._logs.items()}
        zeros = {
            name: tf.zeros([size or 0 for size in value.shape or []], value.dtype)
            for name, value in self._logs.items()
        }
        scalar = tf.TensorShape([])
        _, fetched, taken, logs = tf.while_loop(
            lambda has_more, _, taken, __: has_more & (taken < limit),
            fetch,
            (tf.constant(True), tf.constant(0), tf.constant(0), zeros),
            shape_invariants=(scalar, scalar, scalar, shapes),
            parallel_iterations=1,
        )
        return fetched, taken, self._with_metrics(logs)

    def _with_metrics(self, logs: dict[str, Any]) -> dict[str, Any]:
        results = self._results() if self._of_metrics else {}
        return {**logs, **{name: results[name] for name in self._of_metrics or ()}}


def step_function(keras: Any, model: Any, is_training: bool, rows: Rows) -> StepFunction:
    """Traces the steps anew only if the model has been compiled again, or the data differs."""
    spec = rows.dataset.element_spec
    cache = vars(model).setdefault("_treadle_steps", _Cache())  # Keras must not track it
    compiled, known_spec, function = cache.entries.get(is_training, (None, None, None))
    now = getattr(model, "_compile_config", None), model.optimizer, model.run_eagerly
    if function is None or known_spec != spec or any(a is not b for a, b in zip(compiled, now)):
        function = StepFunction(keras, model, is_training, spec)
        cache.entries[is_training] = now, spec, function
    return function  # type: ignore[no-any-return]


class _Cache:
    def __init__(self) -> None:
        self.entries: dict[bool, Any] = {}


def build_eagerly(keras: Any, model: Any, data_spec: Any) -> None:
    """Makes the variables that a first step would, from a row of zeros and without training."""
    strategy, optimizer = model.distribute_strategy, model.optimizer
    has_usual_step = not overrides(keras, model, "train_step")
    can_be_built = not model.built and overrides(keras, model, "call")
    # The metrics and the model may each be unbuilt. Only the model's variables are essential.
    if has_usual_step or can_be_built:
        data = tf.nest.map_structure(_zeros, data_spec)
        try:
            if can_be_built:
                with strategy.scope():
                    model(keras.utils.unpack_x_y_sample_weight(data)[0])
            if has_usual_step:
                strategy.run(lambda: keras.Model.test_step(model, data))
        except Exception as error:
            if not model.built:
                raise Error(
                    "with run_eagerly=True, BackupAndRestore needs a model that is built, and "
                    "this one fails on a row of zeros; call it on an example before fit"
                ) from error
    with strategy.scope():
        if hasattr(optimizer, "_create_all_weights"):  # a legacy optimizer of tf-keras
            optimizer._create_all_weights(model.trainable_variables)
        elif not getattr(optimizer, "built", False):
            optimizer.build(model.trainable_variables)


def _zeros(spec: Any) -> Any:
    if not isinstance(spec, (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec)):
        return None
    zeros = tf.zeros([1 if size is None else size for size in spec.shape or [1]], spec.dtype)
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank:
        return tf.RaggedTensor.from_tensor(
            zeros, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype
        )
    return tf.sparse.from_dense(zeros) if isinstance(spec, tf.SparseTensorSpec) else zeros


def steps_per_execution(model: Any) -> int:
    count = getattr(model, "_steps_per_execution", None)  # tf-keras has a variable
    return int(getattr(model, "steps_per_execution", 1) if count is None else count.numpy())


def _create_at_once(create: Any, **arguments: Any) -> Any:
    """tf.function would put off the initial value, and then fail to copy it to other replicas."""
    value = arguments.get("initial_value")
    if tf.is_tensor(value) and not hasattr(value, "numpy"):  # it is part of the graph
        return create(**arguments)
    with tf.init_scope():
        return create(**arguments)


def _flat(logs: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            flat.update(_flat(value))
        else:
            flat[name] = tf.convert_to_tensor(value)
    return flat


def _check_scope(keras: Any, model: Any) -> None:
    """A variable from outside the scope is not shared, so the workers would drift apart."""
    strategy = model.distribute_strategy
    if strategy.num_replicas_in_sync == 1:
        return
    # tf-keras refuses to list the variables of a model that is not built yet.
    parts = [model] if is_keras_3(keras) else [each for each in layers_of(model) if each.built]
    variables = [each for part in parts for each in model_variables(part) if each.trainable]
    variables += metric_variables(model)
    if is_keras_3(keras):
        variables += optimizer_variables(keras, model)
    for variable in variables:
        if not strategy.extended.variable_created_in_scope(variable):
            raise outside_scope(f"the variable {variable.name}")


def outside_scope(what: str) -> Error:
    return Error(
        f"{what} was made outside the strategy's scope; make the model, its layers, the "
        "optimizer and the metrics, and call compile(), within strategy.scope()"
    )


@contextlib.contextmanager
def running(keras: Any, model: Any) -> Iterator[None]:
    """Sets up what this Keras has in place around its own loop."""
    if is_keras_3(keras):
        yield
        return
    utilities = sys.modules[keras.Model.__module__].training_utils
    with model.distribute_strategy.scope(), utilities.RespectCompiledTrainableState(model):
        yield

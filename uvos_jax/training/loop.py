"""The training loop."""

import threading
from contextlib import ExitStack, closing
from pathlib import Path

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from uvos_jax.cache_limit import within_limit
from uvos_jax.errors import Stopped
from uvos_jax.inference.processes import first_process_first, on_first_process
from uvos_jax.scoring import Report
from uvos_jax.training.config import check_config
from uvos_jax.training.input.opening import open_pipeline
from uvos_jax.training.interruptions import Feed, deferred_signals
from uvos_jax.training.lock import hold
from uvos_jax.training.logbook import Logbook, refuse_others_files
from uvos_jax.training.meter import Meter
from uvos_jax.training.previews import preview
from uvos_jax.training.run_inputs import run_inputs
from uvos_jax.training.saving import Checkpoints
from uvos_jax.training.sharding import collect, data_mesh, distribute
from uvos_jax.training.stages import rate_at
from uvos_jax.training.starting import first_variables, steps_within
from uvos_jax.training.step import State, TrainStep
from uvos_jax.training.teacher import read_teacher
from uvos_jax.training.validation import Validation
from uvos_jax.training.verdict import verdict

PROFILED_STEPS = range(3, 8)  # counted from the launch, and past the compiling


def train(config: ConfigDict, workdir: str | Path, data: str | Path | None = None) -> list[Report]:
    """Train on all devices, or resume the run in `workdir`. Returns the final validation.

    SIGTERM or Ctrl-C saves the run and raises `Stopped`.
    """
    check_config(config)
    with ExitStack() as resources:
        run = Run(config, epath.Path(workdir), data, resources)
        with deferred_signals() as stop:
            try:
                return run.finish(stop)
            except Stopped:
                run.checkpoints.wait()
                where = f"stopped and saved at step {run.checkpoints.step} of {run.total}"
                raise Stopped(f"{workdir}: {where}; the same command resumes") from None


class Run:
    """A launch of a run, ready for its next step. `resources` closes what it opens."""

    def __init__(
        self, config: ConfigDict, workdir: epath.Path, data: str | Path | None, resources: ExitStack
    ) -> None:
        self.config, self.workdir = config, workdir
        mesh = data_mesh(config.batch_size, config.accumulate)
        teacher = first_process_first(lambda: read_teacher(config))
        self.pipeline = pipeline = first_process_first(lambda: open_pipeline(config, data, teacher))
        self.validation = first_process_first(lambda: Validation(config, data, pipeline.loader))
        self.train_step = TrainStep(config, mesh, teacher)

        def lock() -> None:
            refuse_others_files(workdir)
            resources.enter_context(hold(workdir))

        on_first_process(lock)
        inputs = run_inputs(pipeline, self.validation, teacher)
        self.checkpoints = resources.enter_context(closing(Checkpoints(workdir, config, inputs)))
        self.state = self._restore() if self.checkpoints.step else self._start()
        if self.total != sum(pipeline.lengths):  # a time budget has set it
            pipeline.plan(self.total)

        self.logbook = None
        if jax.process_index() == 0:
            first, devices = self.checkpoints.step, f"{mesh.size} x {mesh.devices[0].device_kind}"
            print(
                f"Training in {workdir} on {devices}, from step {first} to {self.total}", flush=True
            )
            self.logbook = resources.enter_context(
                closing(Logbook(workdir, config, first, self.total))
            )
        on_first_process(self._fill_caches)

    @property
    def total(self) -> int:
        return self.checkpoints.total

    def finish(self, stop: threading.Event) -> list[Report]:
        first = self.checkpoints.step
        if not first and self.config.validate_start:
            self.checkpoints.start_scores = [r.mean["jf"] for r in self._validate(0, stop)]
        if first and self._validates(first) and first < self.total:
            # A checkpoint precedes its validation, which may not have ended.
            self._validate(first, stop)
        if first < self.total:
            self._take_steps(first, stop)
        reports = self._validate(self.total, stop)
        if self.logbook:
            for score, report in zip(self.checkpoints.start_scores, reports, strict=False):
                print(verdict(score, report), flush=True)
        return reports

    def _restore(self) -> State:
        state = self.checkpoints.restore(self.train_step.shapes, self.train_step.shardings)
        if self.config.views:
            self.pipeline.use_encoder(collect(state.variables, self.train_step.mesh))
        return state

    def _fill_caches(self) -> None:
        with within_limit():
            for line in self.pipeline.fill_caches(self.checkpoints.step):
                print(line, flush=True)

    def _start(self) -> State:
        state = self.train_step.initial_state(first_variables(self.config, self.train_step.network))
        self.pipeline.use_encoder(state.variables)
        self.checkpoints.total = sum(self.pipeline.lengths)
        if self.config.minutes:
            spare, batch = distribute(state, self.train_step.shardings), self._feed(0).batch
            self.checkpoints.total = steps_within(
                self.config.minutes, self.train_step, spare, batch
            )
        return distribute(state, self.train_step.shardings)

    def _feed(self, first: int) -> Feed:
        return Feed(self.pipeline.batches(first, jax.process_index(), jax.process_count()))

    def _validates(self, step: int) -> bool:
        return bool(self.config.validate_every) and step % self.config.validate_every == 0

    def _take_steps(self, first: int, stop: threading.Event) -> None:
        config, feed = self.config, self._feed(first)
        if self.logbook and not first:
            pictures = preview(config, feed.batch)
            self.logbook.picture(0, "train/samples", np.asarray(pictures))
        meter = Meter(config.batch_size)
        with ExitStack() as profiling:
            for step in range(first + 1, self.total + 1):
                if config.profile and self.logbook and step - first == PROFILED_STEPS.start:
                    profiling.enter_context(jax.profiler.trace(str(self.workdir / "tensorboard")))
                if step > first + 1:
                    with meter.waiting_for_input():
                        feed.advance()
                rate = rate_at(step - 1, config.stages, self.pipeline.lengths)
                alarm = stop.is_set() or feed.error is not None
                self.state, measures = self.train_step(
                    self.state, feed.batch, step - 1, rate, alarm
                )
                meter.add(step, measures)
                if step - first == PROFILED_STEPS.stop:
                    profiling.close()

                saves = step % config.save_every == 0 or step == self.total or self._validates(step)
                if saves or meter.alarm or step % config.log_every == 0 or step == first + 1:
                    meter.settle()
                    if meter.alarm:
                        feed.raise_error()
                    self._record(step, meter.summary() | {"rate": rate}, saves or meter.alarm)
                    if meter.alarm:
                        raise Stopped
                    if self._validates(step) and step < self.total:
                        self._validate(step, stop)
                    meter.restart()

    def _record(self, step: int, figures: dict[str, float], saves: bool) -> None:
        if self.logbook:
            self.logbook.progress(step, figures)
        if saves:
            self.checkpoints.save(step, self.state)

    def _validate(self, step: int, stop: threading.Event) -> list[Report]:
        if not self.config.validation:
            return []
        reports = []
        for report, overlays in self.validation(
            collect(self.state.weights, self.train_step.mesh), stop
        ):
            reports.append(report)
            if self.logbook:
                self.logbook.validation(step, report)
                self.logbook.picture(step, f"validation/{len(reports)}", np.vstack(overlays))
        if self.config.keep_best and step:
            self.checkpoints.save_if_best(step, self.state.weights, reports[0].mean["jf"])
        return reports

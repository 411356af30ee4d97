"""`uvos train` on a tiny network, as a process that meets a mishap at a chosen moment.

python -m tests.cluster_job DEVICES MISHAP STEP [arguments of uvos train]
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

import jax

from uvos_jax.cli import main
from uvos_jax.inference import Segmenter
from uvos_jax.training.saving import Checkpoints
from uvos_jax.training.step import TrainStep


def before(owner, name, hook):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args: hook(*args) or original(*args))


def run(devices, mishap, at, arguments):
    jax.config.update("jax_num_cpu_devices", devices)

    def on_step(_self, _state, batch, done, *_):
        print("seeds", json.dumps([done + 1, batch.seed.ravel().tolist()]), flush=True)
        if mishap == "corrupt" and done + 1 == at:
            for file in Path(os.environ["UVOS_DATA"]).glob("*/JPEGImages/480p/clip0/*.jpg"):
                os.truncate(file, 700)
        if mishap == "sigterm" and done + 2 == at:  # it is passed on by the next step
            os.kill(os.getpid(), signal.SIGTERM)

    def save_and_die(self, step, state, save=Checkpoints.save):
        save(self, step, state)
        if step == at:
            while not any((self.workdir / "checkpoints").glob(f"{step}*")):
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGKILL)

    before(TrainStep, "__call__", on_step)
    if mishap == "sigkill":
        Checkpoints.save = save_and_die
    if mishap == "sigterm-in-validation":
        before(Segmenter, "results", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    return main(["train", *arguments])


if __name__ == "__main__":
    sys.exit(run(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4:]))

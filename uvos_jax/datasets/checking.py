"""Opening every file of a data set, to find all that is wrong with it before a run does."""

from collections.abc import Callable

from uvos_jax.datasets.catalog import Dataset
from uvos_jax.datasets.clip import Clip
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.errors import InputError
from uvos_jax.media.flow_files import read_flow
from uvos_jax.media.pictures import read_depth, read_frame
from uvos_jax.progress import track
from uvos_jax.runtime.threads import map_ahead


def find_problems(dataset: Dataset, with_flow_files: bool, with_depth_files: bool) -> list[str]:
    def check(clip: Clip) -> list[str]:
        problems = list(clip.problems)

        def attempt[Value](read: Callable[..., Value], *arguments: object) -> Value | None:
            try:
                return read(*arguments)
            except (InputError, OSError) as error:
                problems.append(str(error))
                return None

        is_video = len(clip.frames) > 1
        flows = (attempt(flow_files, clip) if with_flow_files and is_video else None) or {}
        depths = (attempt(depth_files, clip) if with_depth_files and is_video else None) or {}
        expected = None
        for stem, path in clip.frames.items():
            frame = attempt(read_frame, path)
            truth = attempt(clip.truth, stem) if stem in clip.masks else None
            if frame is not None:
                expected = expected or frame.shape
                if frame.shape != expected:
                    problems.append(f"{path}: its size differs from the clip's first frame's")
                elif truth and truth.levels.shape != frame.shape[:2]:
                    problems.append(f"{clip.masks[stem][0]}: its size differs from its frame's")
            if stem in flows:
                attempt(read_flow, flows[stem][0])
            if stem in depths:
                attempt(read_depth, depths[stem])
        return problems

    checked = track(map_ahead(check, dataset.clips), dataset.name, len(dataset.clips), "clips")
    return list(dict.fromkeys(problem for problems in checked for problem in problems))

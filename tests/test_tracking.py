"""The tracking stage, on discs of flat colours, with a SAM that goes by colour alone."""

import itertools
import weakref
from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvos_jax.inference.record import Record
from uvos_jax.inference.tracking import regions, scene, stage, track, track_objects
from uvos_jax.inference.tracking.merging import REST
from uvos_jax.inference.tracking.view import View
from uvos_jax.media.footage import Frame
from uvos_jax.models.sam2 import Answer, Memory

SIZE = 96, 160
RED, GREEN, BLUE = 80, 160, 240  # grey levels, in fact


@pytest.fixture(autouse=True, scope="module")
def small_views():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene, "SMALL_SIDE", 192)
        yield


class ColourSam:
    """An object is all that has the colour which most of its prompt has."""

    leaks_into = None  # a colour that it takes for the object too, until it is anchored again

    def encode(self, picture):
        return picture[2::4, 2::4, 0].astype(int)

    def prompt(self, levels, points, kinds, mask):
        x, y = (len(levels) * (points[2] if len(points) > 2 else points.mean(0))).astype(int)
        return self._answer(levels, [levels[y, x]])

    def anchor(self, levels, mask):
        self.leaks_into = None
        return Memory(levels, np.bincount(levels[mask[2::4, 2::4]]).argmax(keepdims=True))

    def follow(self, levels, recalled):
        return self._answer(levels, [recalled.pointers[0, 0], self.leaks_into or -99])

    def remember(self, levels, logits, pointer):
        return Memory(levels, pointer)

    def _answer(self, levels, colours):
        mask = (np.abs(levels[..., None] - colours) < 8).any(-1) & (levels > 10)
        logits = np.stack([np.where(mask, np.float32(8), np.float32(-8))] * 4)
        return Answer(logits, np.ones(4), np.full((4, 1), colours[0]), mask.sum() - 5)


def disc(x, y=48, radius=14):
    return np.hypot(*(np.indices(SIZE) - np.reshape([y, x], (2, 1, 1)))) < radius


def record(shown, found=None, logit=6, **marks):
    """`shown` has the mask of each colour. Our map has `found`, or else all of them."""
    pixels = np.zeros((*SIZE, 3), np.uint8)
    for colour, mask in shown.items():
        pixels[mask] = colour
    found = pixels[..., 0] > 0 if found is None else found
    logits = np.where(found, np.float32(logit), np.float32(-6))
    return Record(Frame("", pixels, Fraction(0), Fraction(1)), pixels, None, logits=logits, **marks)


def tracked(records, sam=None):
    """Each frame's masks by id."""
    results = track_objects(records, sam or ColourSam())
    return [{number: x > 0 for number, x in result.objects.items()} for result in results]


def assert_shows(objects, expected):
    assert set(objects) == set(expected)
    for number, mask in expected.items():
        assert regions.overlap(objects[number], mask) > 0.8


NOTHING = np.zeros(SIZE, bool)


def test_fringes_and_passing_ghosts_go():
    ghosts = {3: disc(130, 20, 10)}
    clip = [
        record({RED: disc(30 + t)}, disc(33 + t, 48, 16) | ghosts.get(t, False), 2)
        for t in range(9)
    ]
    for t, objects in enumerate(tracked(clip)):
        assert_shows(objects, {1: disc(30 + t)})


def test_an_empty_scene_stays_empty_and_costs_nothing():
    clip = [record({RED: disc(60)}, disc(60) & (t == 5), 2) for t in range(12)]
    results = list(track_objects(clip, sam=None))
    assert [(result.objects, result.logits.max() < 0) for result in results] == [({}, True)] * 12


def test_a_single_picture_is_outlined():
    [objects] = tracked([record({RED: disc(60)}, disc(63, 48, 16), 2)])
    assert_shows(objects, {1: disc(60)})


@pytest.mark.parametrize("another_moves", [False, True])
def test_a_subject_is_kept_through_a_pause_of_100_frames(another_moves):
    other = {GREEN: disc(120, 48, 12)} if another_moves else {}
    moving = other.get(GREEN, NOTHING)
    clip = [record({RED: disc(40)} | other, moving | disc(40) & (t < 20)) for t in range(120)]
    for objects in tracked(clip):
        assert len(objects) == 1 + another_moves
        assert max(regions.overlap(mask, disc(40)) for mask in objects.values()) > 0.8


def test_what_our_map_never_shows_again_is_let_go():
    frames = tracked(record({RED: disc(40)}, disc(40) & (t < 5)) for t in range(70))
    assert frames[30]
    assert not frames[-1]


@pytest.mark.parametrize(("logit", "ids"), [(1, {1}), (6, {1, 2})])
def test_a_small_bystander_counts_only_if_our_map_is_sure_of_it(logit, ids):
    clip = [record({RED: disc(50, 48, 30), GREEN: disc(130, 48, 10)}) for _ in range(10)]
    for frame in clip:
        frame.logits[disc(130, 48, 10)] = logit
    assert [set(objects) for objects in tracked(clip)] == [ids] * 10


def test_ids_hold_as_objects_enter_cross_and_leave():
    def shown(t):
        return {
            RED: disc(20 + 2 * t, 40),
            GREEN: disc(260 - 3 * t, 58),
            BLUE: disc(480 - 4 * t, 40),
        }

    frames = tracked(record(shown(t)) for t in range(100))
    for t, expected in (5, [RED]), (37, [RED, GREEN]), (60, [RED, GREEN]), (96, [BLUE]):
        ids = {RED: 1, GREEN: 2, BLUE: 3}
        assert_shows(frames[t], {ids[colour]: shown(t)[colour] for colour in expected})


def test_an_object_keeps_its_id_after_it_was_hidden():
    frames = tracked(record({RED: disc(40 + t) & (t not in range(8, 18))}) for t in range(24))
    assert not frames[12]
    assert_shows(frames[2], {1: disc(42)})
    assert_shows(frames[20], {1: disc(60)})


def test_a_drifted_track_starts_again_under_its_id():
    sam, wall = ColourSam(), disc(80, 48, 60)

    def clip():
        for t in range(stage.STRETCH + 12):
            if t == stage.STRETCH + 1:
                sam.leaks_into = GREEN
            yield record({GREEN: wall, RED: disc(80)}, disc(80), 2)

    frames = tracked(clip(), sam)
    assert regions.area(frames[stage.STRETCH + 1][1]) > 1.5 * regions.area(disc(80))
    for objects in frames[stage.STRETCH + 1 + track.DRIFT_FRAMES :]:
        assert_shows(objects, {1: disc(80)})


def test_nothing_passes_a_cut():
    clip = [record({RED: disc(40)}) for _ in range(6)]
    clip += [record({RED: disc(40), BLUE: disc(99)}, disc(99), after_cut=t == 0) for t in range(6)]
    for t, objects in enumerate(tracked(clip)):
        assert_shows(objects, {1: disc(40 if t < 6 else 99)})


def test_thin_parts_are_given_back():
    rope = cv2.line(np.zeros(SIZE, np.uint8), (74, 48), (150, 10), 1) > 0
    for objects in tracked(record({RED: disc(60)}, disc(60) | rope, 2) for _ in range(4)):
        assert regions.share(rope, objects[1]) > 0.95


def test_a_repeat_keeps_the_objects_of_the_frame_before():
    frames = tracked(record({RED: disc(40 + 3 * t)}, repeats=t == 3) for t in range(6))
    assert_shows(frames[3], {1: disc(46)})


def test_objects_past_the_limit_keep_our_mask_under_one_id(monkeypatch):
    monkeypatch.setattr(stage, "MOST_OBJECTS", 2)
    shown = {RED: disc(25, 48, 18), GREEN: disc(80, 48, 16), BLUE: disc(130)}
    for objects in tracked(record(shown) for _ in range(4)):
        assert_shows(objects, {1: shown[RED], 2: shown[GREEN], REST: shown[BLUE]})


def test_look_ahead_and_held_frames_are_bounded():
    made = []

    def endless():
        while True:
            made.append(weakref.ref((new := record({RED: disc(60)})).frame.pixels))
            yield new

    for count, _ in enumerate(itertools.islice(track_objects(endless(), ColourSam()), 100)):
        assert len(made) - count <= stage.STRETCH
        assert sum(pixels() is not None for pixels in made) <= stage.STRETCH + 1


@given(
    st.integers(1, 4000),
    st.integers(1, 4000),
    st.integers(0, 159),
    st.integers(0, 95),
    st.integers(1, 90),
)
def test_a_view_lies_in_its_frame_and_holds_its_object(height, width, x, y, radius):
    mask = disc(x, y, radius)
    view = View.around(mask, (height, width))
    assert 0 <= view.left < view.right <= 1
    assert 0 <= view.top < view.bottom <= 1
    inside = view.paste(np.ones((8, 8), np.float32), SIZE) > 0
    assert regions.share(mask, inside) == 1 if min(height, width) > 200 else inside.any()

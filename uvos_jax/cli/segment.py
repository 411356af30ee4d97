"""uvos segment: find the main moving object in videos, streams or pictures"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from fractions import Fraction

from uvos_jax.cli import options
from uvos_jax.cli.process import tune_process
from uvos_jax.errors import InputError
from uvos_jax.settings import Cleanup

FORMATS = ("png", "mp4", "mov", "mkv", "webm", "jsonl")
MODES = ("mask", "soft", "objects", "overlay", "cutout")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a video, a picture, a folder of frames or of videos, a URL, or - for standard input",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        help="a folder for PNGs; a .mp4, .mov, .mkv or .webm video; a .png or .jpg picture; "
        "a .jsonl file of objects, or - to print them",
    )
    parser.add_argument("--mode", choices=MODES, help="what pictures show (default: mask)")
    parser.add_argument(
        "--background", help='behind a cutout: blur, a colour such as "#00ff00", or a picture'
    )
    parser.add_argument(
        "--threshold",
        type=float,
        default=0.5,
        help="the probability that a mask's pixels exceed (default: 0.5)",
    )
    parser.add_argument(
        "--min-area", type=int, default=0, metavar="PIXELS", help="drop parts that are smaller"
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="give each input a result of its name and this format, inside the output folder "
        "(default with several inputs: png)",
    )
    parser.add_argument("--start", type=seconds, default=0.0, help="seconds, or [HH:]MM:SS")
    parser.add_argument("--end", type=seconds, help="frames from this time on are left out")
    parser.add_argument(
        "--fps", type=rate, default="25", help="of a folder or a TIFF's pages (default: 25)"
    )
    parser.add_argument(
        "--resume", action="store_true", help="skip finished results, and continue a stopped one"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result")
    parser.add_argument(
        "--weights", default="motion", help=f"{options.WEIGHTS_HELP} (default: motion)"
    )
    options.add_segmenter(parser)


def seconds(text: str) -> float:
    total = sum(Fraction(part) * 60**i for i, part in enumerate(reversed(text.split(":"))))
    if abs(total) > 10**9:
        raise ArgumentTypeError(f"{text} is longer than any video")
    return float(total)


def rate(text: str) -> Fraction:
    if text.endswith("/0") or not Fraction(1, 1000) <= Fraction(text) <= 1000:
        raise ArgumentTypeError(f"{text} is not between 0.001 and 1000")
    return Fraction(text).limit_denominator(1001)


def run(args: Namespace) -> None:
    from uvos_jax.cli.batch import Batch
    from uvos_jax.cli.destinations import plan
    from uvos_jax.media.backgrounds import Background
    from uvos_jax.media.opening import check_span

    check_span(args.start, args.end)
    cleanup = Cleanup(args.threshold, args.min_area)
    background = None if args.background is None else Background(args.background)
    planned = plan(args.inputs, args.output, args.format)
    mode = _mode(args, planned.kind)
    if args.resume and not planned.paths:
        raise InputError("--resume needs a file or a folder to continue, not standard output")
    batch = Batch(planned, args, background.files if background else [])
    tune_process()
    segmenter = options.segmenter_of(args)

    from uvos_jax.inference.jobs import Runner
    from uvos_jax.inference.writing import Look

    look, span = (
        Look(mode, background, cleanup),
        {"start": args.start, "end": args.end, "fps": args.fps},
    )
    batch.run(Runner(segmenter, look, resume=args.resume, overwrite=args.overwrite, **span))


def _mode(args: Namespace, kind: str) -> str:
    has_background = args.background is not None
    mode = args.mode or ("cutout" if has_background else "mask")
    if has_background and mode != "cutout":
        raise InputError(f"--background goes behind a cutout, not with --mode {mode}")
    if kind == ".jsonl" and mode not in ("mask", "objects"):
        raise InputError(f"JSON lines hold objects and no pictures, so they have no {mode} mode")
    if mode == "cutout" and not has_background and kind in (".mp4", ".jpg", ".jpeg"):
        raise InputError(
            f"{args.output}: {kind[1:].upper()} has no alpha; give a --background, or write the "
            "cutout to .png, .mov, .webm or a folder"
        )
    return mode

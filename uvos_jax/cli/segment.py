"""uvos segment: find the main moving object in videos or folders of frames"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from fractions import Fraction
from pathlib import Path

from uvos_jax.cli import options
from uvos_jax.cli.process import tune_process
from uvos_jax.errors import InputError

FORMATS = ("png", "mp4", "mov", "mkv", "webm")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="video or folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder for PNGs, or a .mp4, .mov, .mkv or .webm file",
    )
    parser.add_argument("--mode", choices=("mask", "soft", "overlay", "cutout"), default="mask")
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
    from uvos_jax.media.opening import open_footage
    from uvos_jax.media.results import claim_outputs

    # Refuse what can be refused before the slow start.
    footages = [open_footage(path, args.start, args.end, args.fps) for path in args.inputs]
    inputs = [*args.inputs, *(file for footage in footages for file in footage.files)]
    outputs = claim_outputs(_outputs(args), inputs, args.overwrite)
    tune_process()
    segmenter = options.segmenter_of(args)

    from uvos_jax.inference.rendering import render

    for footage, output in zip(footages, outputs, strict=True):
        print(f"{output.path}: {render(segmenter, footage, output, args.mode)} frames", flush=True)
        if output.is_unproven:
            print(f"{output.path}: an earlier version's video is kept beside it, named with -old")


def _outputs(args: Namespace) -> list[Path]:
    suffix = args.output.suffix.lower()
    if (
        suffix in (".avi", ".gif", ".jpeg", ".jpg", ".m4v", ".mpg", ".png")
        and not args.output.is_dir()
    ):
        raise InputError(
            f"{args.output}: the output is a folder, or a .mp4, .mov, .mkv or .webm file"
        )
    outputs = [args.output]
    if args.format or len(args.inputs) > 1:
        if suffix[1:] in FORMATS:
            raise InputError(f"{args.output}: with several inputs or --format, name a folder")
        suffix = "" if args.format in (None, "png") else f".{args.format}"
        names = [path.resolve().name if path.is_dir() else path.stem for path in args.inputs]
        outputs = [args.output / f"{name}{suffix}" for name in names]
    if args.mode == "cutout" and suffix == ".mp4":
        raise InputError(
            f"{args.output}: MP4 has no alpha; write a cutout to .mov, .webm or a folder"
        )
    return outputs

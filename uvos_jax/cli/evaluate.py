"""uvos eval: score weights, or a folder of masks, on a data set"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uvos_jax.cli import cluster, options
from uvos_jax.cli.process import tune_process
from uvos_jax.errors import InputError

_FOR_WEIGHTS = (
    *options.SEGMENTER_OPTIONS,
    "save_masks",
    "save_soft",
    "distributed",
    "coordinator",
)


def add_arguments(parser: ArgumentParser) -> None:
    scored = parser.add_mutually_exclusive_group()
    scored.add_argument(
        "--weights", default="motion", help=f"{options.WEIGHTS_HELP} (default: motion)"
    )
    scored.add_argument("--masks", help="any method's masks, as <sequence>/<frame>.png")
    parser.add_argument(
        "--dataset", default="davis16", help="NAME or NAME:SPLIT (default: davis16)"
    )
    options.add_data(parser)
    parser.add_argument("--keep-ends", action="store_true", help="score first and last frames too")
    parser.add_argument("--resize", action="store_true", help="rescale --masks to the truth's size")
    parser.add_argument("--per-sequence", action="store_true", help="print a row for each sequence")
    parser.add_argument("--json", type=Path, help="write all figures, down to each frame's J and F")
    parser.add_argument("--save-masks", metavar="FOLDER", help="write the masks")
    parser.add_argument("--save-soft", metavar="FOLDER", help="write the soft maps")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace masks or maps saved earlier"
    )
    options.add_segmenter(parser)
    cluster.add_arguments(parser)


def run(args: Namespace) -> None:
    from uvos_jax.scoring import score_masks
    from uvos_jax.scoring.report import claim_report

    earlier = claim_report(args.json) if args.json else None
    is_first = True
    if args.masks:
        if given := [name for name in _FOR_WEIGHTS if getattr(args, name)]:
            raise InputError(
                f"--{given[0].replace('_', '-')} goes with --weights, not with --masks"
            )
        report = score_masks(
            args.masks, args.dataset, args.data, keep_ends=args.keep_ends, resize=args.resize
        )
    else:
        tune_process()
        is_first = cluster.join(args)
        segmenter = options.segmenter_of(args)
        from uvos_jax.inference import evaluate

        report = evaluate(
            segmenter,
            args.dataset,
            args.data,
            keep_ends=args.keep_ends,
            masks=args.save_masks,
            soft_maps=args.save_soft,
            overwrite=args.overwrite,
        )
    if is_first:
        print(report.table(args.per_sequence), flush=True)
        if args.json:
            report.write_json(args.json, earlier)

"""Finding a config's file, from its path or from the name of an included one."""

from pathlib import Path

from uvos_jax.errors import InputError

# A wheel has the checkout's `configs/` inside the package.
_PACKAGE = Path(__file__).parents[1]
INCLUDED = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def included_configs() -> dict[str, Path]:
    """By name, such as "mixed" or "paper/motion"."""
    files = sorted(INCLUDED.rglob("*.py"))
    return {file.relative_to(INCLUDED).with_suffix("").as_posix(): file for file in files}


def find_config(source: str | Path) -> tuple[Path, str]:
    """The file and the variant, perhaps empty, of `name[:variant]` or `file.py[:variant]`."""
    included = included_configs()
    name, _, variant = str(source).partition(":")
    if isinstance(source, str) and name in included:
        return included[name], variant
    stem, has_variant, variant = str(source).partition(".py:")
    file = Path(f"{stem}.py" if has_variant else stem)
    if not file.is_file():
        raise InputError(
            f"{file}: no such config file. The included configs are {', '.join(included)}"
        )
    return file, variant

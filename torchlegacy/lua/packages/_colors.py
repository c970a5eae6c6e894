"""The terminal's colours under Torch's names: `red` is plain, `Red` is bold and `_red` is the background."""

_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")

COLORS = {
    "none": "\x1b[0m",
    **{hue: f"\x1b[0;{code}m" for code, hue in enumerate(_HUES, 30)},
    **{hue.title(): f"\x1b[1;{code}m" for code, hue in enumerate(_HUES, 30)},
    **{f"_{hue}": f"\x1b[{code}m" for code, hue in enumerate(_HUES, 40)},
}
_EFFECTS = {"bright": 1, "dim": 2, "underline": 4, "blink": 5, "reverse": 7, "hidden": 8}
STYLES = COLORS | {effect: f"\x1b[{code}m" for effect, code in _EFFECTS.items()}

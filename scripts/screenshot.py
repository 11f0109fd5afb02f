"""Takes docs/dashboard.png, of the demo in a real JupyterLab. Run it as `python -m scripts.screenshot`."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

from tests.widgets.lab import start_jupyter_lab

PICTURE = Path(__file__).parents[1] / "docs" / "dashboard.png"
CELL = "import rainlytics_nb as rl\nrl.demo().during('2026-09').dashboard()"
# JupyterLab takes the system's font, and the picture should be the same wherever it is made.
FONT = 'body { --jp-ui-font-family: Arial, "Liberation Sans", sans-serif; }'


def main() -> None:
    with (
        TemporaryDirectory() as directory,
        start_jupyter_lab(Path(directory)) as lab,
        lab.run_cells(CELL, scale=1.5) as notebook,
    ):
        notebook.page.add_style_tag(content=FONT)
        notebook.wait_until_rendered()
        screenshot = notebook.page.locator(".rl-workspace").screenshot()
    picture = ImageOps.expand(Image.open(BytesIO(screenshot)).convert("RGB"), 20, "white")
    picture.quantize(dither=Image.Dither.NONE, method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()

"""Search the openly licensed photos that come with scikit-image, through the command line."""

import shlex
import shutil
import subprocess
import sys
from importlib.resources import files

from askrank.values.settings import home

PHOTOS = ["astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "motorcycle_left.png", "rocket.jpg"]
QUERIES = ["a man looking through a camera on a tripod", "a cup of coffee with a spoon", "a dog catching a frisbee"]

folder = home() / "demo-photos"
folder.mkdir(exist_ok=True)
for name in PHOTOS:
    shutil.copy2(str(files("skimage") / "data" / name), folder)

command = ["askrank", "search", str(folder), "-n", "3"]
print("$", shlex.join(command), flush=True)
subprocess.run([sys.executable, "-m", *command], input="\n".join(QUERIES), text=True, check=True)

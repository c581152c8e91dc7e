"""An OpenVINO folder with int8 weights, by optimum-intel's exporter."""

import subprocess
import sys


def convert(checkpoint: str, target: str) -> None:
    export = [sys.executable, "-m", "optimum.commands.optimum_cli", "export", "openvino"]
    options = ["--task", "automatic-speech-recognition-with-past", "--weight-format", "int8"]
    subprocess.run([*export, "--model", checkpoint, *options, target], check=True)


if __name__ == "__main__":
    convert(*sys.argv[1:])

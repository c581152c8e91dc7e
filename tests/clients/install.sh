#!/usr/bin/env bash
# Usage: install.sh FOLDER [voice] [home-assistant] [open-webui]
# Gives each client an environment under FOLDER, which WAKEFUL_CLIENTS then names. It needs uv,
# which must be able to find or download Python 3.14 for Home Assistant, and 3.11 for Open WebUI.
set -euo pipefail
here=$(dirname "$0") folder=$1
shift
[ $# != 0 ] || set -- voice home-assistant open-webui
for name in "$@"; do
  case $name in
    home-assistant) python=3.14 ;;
    open-webui) python=3.11 ;;
    *) python=python3 ;;
  esac
  uv venv --quiet --allow-existing --python "$python" "$folder/$name"
  # Open WebUI needs PyTorch only for its own embeddings, and it is gigabytes.
  uv pip compile --quiet --no-annotate --python "$folder/$name" "$here/$name.txt" |
    grep -vE '^(torch|triton|nvidia-|cuda-)' |
    uv pip install --quiet --no-deps --python "$folder/$name" -r -
done

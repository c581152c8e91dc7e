#!/usr/bin/env bash
# Fills FOLDER with a Windows Python that has Wakeful and pytest, and with FOLDER/python to run it.
# It needs micromamba, CMake, Ninja, and Debian's wine, wine64 and g++-mingw-w64-x86-64-posix.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
mkdir -p "$1"
folder=$(cd "$1" && pwd)
python=$folder/prefix
packages=$python/Lib/site-packages

[ -e "$python/python.exe" ] ||
  micromamba create --quiet --yes --prefix "$python" --platform win-64 --channel conda-forge python=3.12
rm -f "$python/DLLs/_wmi.pyd" # which crashes Wine 8, and which Python can do without

pip install --quiet --no-compile --upgrade --target "$folder/tools" nanobind uv
python3 -c "import sys, tomllib
print(*tomllib.load(open(sys.argv[1], 'rb'))['project']['dependencies'], sep='\n')" \
  "$root/pyproject.toml" >"$folder/requirements.txt"
"$folder/tools/bin/uv" pip install --quiet --python python3 --target "$packages" --only-binary :all: \
  --python-platform x86_64-pc-windows-msvc --python-version 3.12 \
  -r "$folder/requirements.txt" hypothesis pytest pytest-timeout

# Wine 8 lacks this library, from which Rust's programs take their random numbers.
x86_64-w64-mingw32-gcc-posix -shared -o "$python/bcryptprimitives.dll" -xc - -ladvapi32 <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(BYTE* data, SIZE_T size) { return RtlGenRandom(data, size); }
C

cmake -S "$root/native" -B "$folder/build" -GNinja --log-level=WARNING -DWAKEFUL_WERROR=ON \
  -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
  -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix -DCMAKE_MODULE_PATH="$here" \
  -DWINDOWS_PYTHON="$python" -Dnanobind_DIR="$folder/tools/nanobind/cmake" "${@:2}"
cmake --build "$folder/build"
rm -rf "$packages/wakeful"
cp -r "$root/src/wakeful" "$packages"
cmake --install "$folder/build" --prefix "$packages"

# With these overrides Wine downloads nothing, and NumPy gets Microsoft's C runtime.
# Under Wine 8, Python cannot start with its output sent to a file, so that goes through pipes.
cat >"$folder/python" <<SH
#!/usr/bin/env bash
set -o pipefail
export WINEPREFIX="$folder/wine" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b"
export WINEPATH="Z:$python/Library/bin" HF_HUB_CACHE="Z:${HF_HUB_CACHE:-$HOME/.cache/huggingface/hub}"
export WAKEFUL_CACHE="Z:$folder/cache" WAKEFUL_TEST_CACHE="Z:$folder/cache"
[ -e "\$WINEPREFIX" ] || wine winecfg -v win10
{ wine "$python/python.exe" "\$@" 2>&3 3>&- | cat >&4; } 4>&1 3> >(cat >&2)
SH
chmod +x "$folder/python"

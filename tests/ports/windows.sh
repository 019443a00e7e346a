#!/usr/bin/env bash
# A 64-bit Windows Python under Wine, on x86-64 Debian.
#
#   windows.sh WORK CHECKOUT [MORE PIP REQUIREMENTS...]
#   WORK/python -m lenet_cli --backend=cpu --data_dir=data/tiny --iterations=5
#
# Needs Wine, micromamba, binutils, and python3 3.11+ with pip. A second run redoes only what
# has changed. Wine's server ends by itself a few seconds after the last program.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 WORK CHECKOUT [REQUIREMENT...]" >&2; exit 2; }
mkdir -p "$1"
work=$(realpath "$1") checkout=$(realpath "$2")
shift 2
version=3.11  # 3.12 and later ask WMI about the machine, which aborts in Wine 8 (propsys.VariantToString)

command -v wine > /dev/null || { echo "run: apt-get install --no-install-recommends wine wine64" >&2; exit 1; }

if [ ! -e "$work/env.done" ]; then
    rm -rf "$work/env"
    micromamba create -q -y -p "$work/env" --platform win-64 -c conda-forge --no-pyc "python=$version"
    touch "$work/env.done"
fi

# The product's dependencies, as Windows wheels. pip judges markers by the host, so it misses colorama.
requirements=$(python3 -c 'import sys, tomllib
print(*tomllib.load(open(sys.argv[1], "rb"))["project"]["dependencies"], *sys.argv[2:], sep="\n")' "$checkout/pyproject.toml" colorama "$@")
if [ "$requirements" != "$(cat "$work/site.done" 2>/dev/null)" ]; then
    rm -rf "$work/site" "$work/site.done"
    python3 -m pip install -q --disable-pip-version-check --target "$work/site" --only-binary=:all: --no-compile \
        --python-version $version --platform win_amd64 -r <(echo "$requirements")
    echo "$requirements" > "$work/site.done"
fi

# Rust wheels (safetensors) import ProcessPrng, which Wine 8 lacks. This DLL only forwards it to RtlGenRandom.
if [ ! -e "$work/env/bcryptprimitives.dll" ]; then
    printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$work/prng.def"
    ld -m i386pep --shared -e 0 -o "$work/env/bcryptprimitives.dll" "$work/prng.def"
fi

{
    echo '#!/usr/bin/env bash'
    printf 'work=%q checkout=%q\n' "$work" "$checkout"
    cat <<'WRAPPER'
unset PYTHONDONTWRITEBYTECODE PYTHONHOME
export LC_ALL=C.UTF-8  # or Wine garbles file names
export WINEPREFIX=$work/prefix WINEDEBUG=${WINEDEBUG:--all} WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe=;winemenubuilder.exe=;ucrtbase=n,b"
export WINEPATH="Z:$work/env/Library/bin" PYTHONPATH="Z:$checkout;Z:$work/site" PYTHONPYCACHEPREFIX="Z:$work/pyc"
# Root would write into any folder, which no Windows user can.
wine=(wine)
[ "$(id -u)" != 0 ] || wine=(setpriv --bounding-set=-dac_override wine)
# Under Wine 8, Python cannot start with a regular file as a standard stream ("Invalid handle"), so pipe those.
[ ! -f /dev/stdin ] || exec < <(cat)
[ -f /dev/stdout ] || [ -f /dev/stderr ] || exec "${wine[@]}" "$work/env/python.exe" "$@"
set -o pipefail
{ "${wine[@]}" "$work/env/python.exe" "$@" 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat
WRAPPER
} > "$work/python"
chmod +x "$work/python"
"$work/python" -c 'import platform, lenet_cli; print(platform.platform(), platform.python_version(), lenet_cli.__file__)'

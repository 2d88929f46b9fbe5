# Sourced by the release checks. Moves to a temporary folder that holds a clone of the
# last commit and uv, which fills several environments from one download.
repository=$(cd "$(dirname "$0")/.." && pwd)
python=$(command -v "${PYTHON:-python3}")
scratch=$(mktemp -d)
trap 'find "$scratch" -type d -exec chmod u+w {} +; rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$repository" clone
python3 -m pip install --quiet --target tools uv
uv=$scratch/tools/bin/uv
# uv does not read pip's settings.
if [ -n "${PIP_FIND_LINKS:-}" ]; then
    export UV_FIND_LINKS=$PIP_FIND_LINKS
fi
unset PYTHONDONTWRITEBYTECODE
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

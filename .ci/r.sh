#!/usr/bin/env bash
# Check the R package and run its tests: bash .ci/r.sh PYTHON
#
# PYTHON has propreg's dependencies. R is the first of these that has the packages below: the one in the folder
# $PROPREG_R_ENV, the one on the PATH, or a new one from conda-forge, which micromamba installs into that folder.
set -euo pipefail

python=$(command -v "${1:?Usage: bash .ci/r.sh PYTHON}")
# Links are not followed: a virtual environment's Python is a link to one that lacks its packages.
python=$(cd "$(dirname "$python")" && pwd)/$(basename "$python")
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${PROPREG_R_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/propreg-r}
# Those that the R package imports or suggests, apart from R's own, and knitr for the vignette.
packages=(
    bayesplot betareg broom car coda DHARMa emmeans estimability generics ggeffects ggplot2 glmmTMB haven insight knitr
    lmtest loo marginaleffects mgcv modelsummary nlme parameters posterior reticulate rstantools sandwich testthat tibble
)

is_ready() {
    "$1" -e 'quit(status = length(find.package(commandArgs(TRUE))) == 0)' "${packages[@]}" >/dev/null 2>&1
}

if is_ready "$folder/bin/Rscript"; then
    PATH=$folder/bin:$PATH
elif ! is_ready Rscript; then
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or R with the packages ${packages[*]}." >&2
        exit 1
    fi
    action=create
    if [ -d "$folder/conda-meta" ]; then action=install; fi
    micromamba "$action" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
        r-base $(printf 'r-%s ' "${packages[@]}" | tr '[:upper:]' '[:lower:]')
    PATH=$folder/bin:$PATH
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export RETICULATE_PYTHON=$python PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} PROPREG_REQUIRE_PYTHON=true
export LC_ALL=C.UTF-8
# An empty repository keeps the check from asking CRAN about the dependencies.
mkdir -p repository/src/contrib
touch repository/src/contrib/PACKAGES
echo "options(repos = c(CRAN = 'file://$scratch/repository'))" >profile
export R_PROFILE_USER=$scratch/profile

R CMD build "$root/r/propreg"
R CMD check --no-manual propreg_*.tar.gz || true
sed -n '/^> test_check/,$p' propreg.Rcheck/tests/testthat.Rout* || true
grep -x "Status: OK" propreg.Rcheck/00check.log
grep -q "FAIL 0 | WARN 0 | SKIP 0" propreg.Rcheck/tests/testthat.Rout

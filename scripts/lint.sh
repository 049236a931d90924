#!/usr/bin/env bash
# Runs every linter over the whole tree, or over the given files. With --fix it formats first.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

fix=''
[[ ${1:-} == --fix ]] && fix=1 && shift
if (($#)); then
    mapfile -t files < <(realpath --relative-to="$ROOT" -- "$@")
    cd "$ROOT"
else
    cd "$ROOT"
    mapfile -t files < <(find . \( -path './build*' -o -path './.*' -o -path ./results \) -prune \
        -o -type f -printf '%P\n' | sort)
    files+=(.ci/run)
fi

failed=()

# lint PATTERN COMMAND...: runs the command on the files whose paths match, if there are any.
lint() {
    local matching
    mapfile -t matching < <(printf '%s\n' "${files[@]}" | grep -E "$1")
    shift
    ((${#matching[@]} == 0)) || "$@" "${matching[@]}" || failed+=("${1##*/}")
}

# Files that this configuration does not build, such as the examples, borrow a neighbour's flags.
clang_tidy() {
    [[ -f $BUILD/compile_commands.json ]] || configure "$BUILD" -DP2P_TESTS=ON || return
    printf '%s\n' "$@" | xargs -d '\n' -n 1 -P "$CORES" "$(llvm_tool clang-tidy)" --quiet -p "$BUILD" \
        2> >(grep -v ' generated\.$' >&2)
}

need_packages lint tests
need_python_packages tests

C_FILES='\.(c|h|cu|cuh)$'
if [[ $fix ]]; then
    lint "$C_FILES" "$(llvm_tool clang-format)" -i
    lint '\.py$' "$VENV/bin/ruff" check --quiet --fix-only
    lint '\.py$' "$VENV/bin/ruff" format --quiet
fi
lint "$C_FILES" "$(llvm_tool clang-format)" --dry-run --Werror
lint '\.py$' "$VENV/bin/ruff" check --quiet
lint '\.py$' "$VENV/bin/ruff" format --quiet --diff
lint '^(plots|scripts)/.*\.py$' "$VENV/bin/mypy" --no-error-summary
lint '\.(sh|bash|sbatch)$|^\.ci/run$' shellcheck --external-sources
lint '\.c$' clang_tidy

if ((${#failed[@]})); then
    say "failed: ${failed[*]}"
    exit 1
fi
say "${#files[@]} files are clean"

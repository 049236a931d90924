#!/usr/bin/env bash
# Sets up, builds, measures, judges and plots. Its exit code is the measurement's.
set -uo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/scripts/setup.sh"

readonly EXIT_USAGE=2 EXIT_CANNOT_MEASURE=3

program=p2pbench
machine=''
out=''
parent=$ROOT/results
options=()
terminated=''

machine_names() {
    local files=("$ROOT"/sim/machines/*)
    files=("${files[@]##*/}")
    echo "${files[*]%.*}"
}

usage() {
    cat <<EOF
Usage: $0 [--simulate MACHINE] [OPTION...]

Builds p2pbench, measures this machine's GPUs, judges the figures and plots them.
The run is saved in results/, unless --out or --out-parent says otherwise.

  --simulate MACHINE  measure a simulated machine instead: a machine file, or one of
$(machine_names | fold -s -w 70 | sed 's/^/                      /')

Every other option goes to 'p2pbench run', such as --profile quick or --devices 0,1.
After the first build, $BUILD/p2pbench --help lists them all.
EOF
}

parse_arguments() {
    while (($#)); do
        case $1 in
        -h | --help) usage && exit ;;
        --simulate) program=p2pbench-sim machine=${2:-} && shift ;;
        --simulate=*) program=p2pbench-sim machine=${1#*=} ;;
        --out) out=${2:-} && options+=("${@:1:2}") && shift ;;
        --out=*) out=${1#*=} && options+=("$1") ;;
        --out-parent) parent=${2:-} && shift ;;
        --out-parent=*) parent=${1#*=} ;;
        *) options+=("$1") ;;
        esac
        shift || true
    done
    if [[ $program == p2pbench-sim && (-z $machine || $machine == -*) ]]; then
        say "--simulate needs a machine file, or one of: $(machine_names)"
        exit "$EXIT_USAGE"
    elif [[ -z $parent || ($out && $parent != "$ROOT/results") ]]; then
        say "give one folder, with either --out or --out-parent"
        exit "$EXIT_USAGE"
    fi
}

# Only the simulator's NVML needs nvml.h, so a real run never waits for a network to fetch it.
build() {
    configure "$BUILD" || return
    if [[ $machine ]] && ! found_nvml; then
        if need_python_packages nvml; then
            configure "$BUILD" || return
        else
            say "without nvml.h, the simulated machine shows no link state and no error counters"
        fi
    fi
    [[ -x $BUILD/$program ]] || say "building $program"
    cmake --build "$BUILD" --target "$program" --parallel "$CORES" >"$BUILD/build.log" 2>&1 && return
    tail -n 30 "$BUILD/build.log" >&2
    say "the build failed; all of its output is in $BUILD/build.log"
    return 1
}

# Several nodes may start this script at once in one shared checkout.
build_alone() {
    mkdir -p "$BUILD" || return
    {
        flock 9 2>/dev/null
        build 9>&-
    } 9>"$BUILD/.lock"
}

# Sets `out` to a new, empty folder, named as p2pbench would name it.
choose_folder() {
    local name=$HOSTNAME stem copy=1
    [[ $machine ]] && name=sim-${machine##*/}
    stem=$parent/${name//[^A-Za-z0-9._-]/_}-$(date -u +%Y%m%dT%H%M%SZ)
    out=$stem
    mkdir -p -- "$parent" 2>/dev/null
    until mkdir -- "$out" 2>/dev/null || [[ ! -e $out ]]; do
        out=$stem-$((++copy))
    done
}

# The program saves what it has when it is signalled, so this script waits for it. A terminal
# sends SIGINT to both; SIGTERM is passed on. The traps stay, so that no later signal replaces the
# measurement's exit code.
measure() {
    local child
    trap : INT
    trap 'terminated=1' TERM
    [[ $machine ]] && export P2PSIM_MACHINE=$machine
    (
        trap - INT QUIT
        exec "$BUILD/$program" run "${options[@]}"
    ) <&0 &
    child=$!
    # A signal that interrupts `wait` just as the program ends can lose its exit code.
    while kill -0 "$child" 2>/dev/null; do
        [[ $terminated ]] && terminated='' && kill -TERM "$child" 2>/dev/null
        sleep 0.05
    done
    wait "$child"
}

has_figures() {
    [[ -f $out/results.csv && $(wc -l <"$out/results.csv") -gt 1 ]]
}

plot() {
    local python
    for python in "$VENV/bin/python" python3 ''; do
        "$python" -c 'import importlib.util as u; assert u.find_spec("matplotlib")' 2>/dev/null && break
    done
    if [[ -z $python ]]; then
        need_python_packages plots || return
        python=$VENV/bin/python
    fi
    "$python" "$ROOT/plots/plot.py" "$(realpath -- "$out")" >&2
}

main() {
    local code own_folder=''
    parse_arguments "$@"
    build_alone || exit "$EXIT_CANNOT_MEASURE"
    if [[ -z $out ]]; then
        choose_folder
        own_folder=$out
        options=(--out "$out" "${options[@]}")
    fi

    measure
    code=$?
    [[ $own_folder && ! -e $own_folder/results.csv ]] && rm -rf -- "$own_folder"

    if ((code != EXIT_USAGE)) && has_figures; then
        plot || say "no plots were drawn; the results are safe in $out"
    elif ((code == EXIT_CANNOT_MEASURE)) && [[ -z $machine ]]; then
        say "to try p2pbench without a GPU: $0 --simulate hgx-h100"
    fi
    exit "$code"
}

main "$@"

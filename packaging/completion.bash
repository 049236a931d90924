# shellcheck shell=bash
# Bash completion for p2pbench and its variants. The build fills in the table of options.

# Each line is an option, its value (NULL for none) and the commands that take it.
_p2pbench_options='@completion_options@'

# Prints the words that an option's value may be; fails if it is none of a known few.
_p2pbench_choices() {
    case $2 in
    --profile) echo quick default full ;;
    --scope) echo peer host local network ;;
    --numa) echo near all ;;
    --filter) echo any p2p unified ;;
    --fail-on) echo warn fail ;;
    --format) echo table csv json markdown junit prometheus ;;
    --tests) "$1" list --format csv 2>/dev/null | tail -n +2 | cut -d , -f 1 ;;
    *) return 1 ;;
    esac
}

# Where this offers nothing, bash offers file names.
_p2pbench() {
    local program=$1 current=${2#=} previous=$3
    local commands='run list topo check compare trend contrast import'
    local command='' word words='' name value takers listed=''
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ -z $command && " $commands " == *" $word "* ]] && command=$word
    done

    if words=$(_p2pbench_choices "$program" "$previous"); then
        [[ $current == *,* ]] && listed=${current%,*},
    elif [[ $_p2pbench_options =~ $'\n'"$previous "([^ ]+) && ${BASH_REMATCH[1]} != NULL ]]; then
        words=''
    elif [[ $current == -* ]]; then
        words='--help --version'
        while read -r name value takers; do
            [[ $value && $takers =~ all|${command:-run} ]] && words+=" $name"
        done <<<"$_p2pbench_options"
    elif [[ -z $command ]]; then
        words=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "${current#"$listed"}")
}

complete -o default -F _p2pbench p2pbench p2pbench-sim p2pbench-split p2pbench-mpi p2pbench-mpi-sim

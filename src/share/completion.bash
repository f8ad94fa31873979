# shellcheck shell=bash
# Completion for dtlsvpn, dtlsvpnd, dtlsvpn-ping and dtlsvpn-trace. It learns the commands and the
# options from each program's --help.

# _dtlsvpn_offer WORD COMPGEN-OPTION...
_dtlsvpn_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "${@:2}" -- "$1")
}

_dtlsvpn_offer_paths() {
    compopt -o filenames 2>/dev/null
    _dtlsvpn_offer "$@"
}

# _dtlsvpn_offer_names WORD SUFFIX PATH...: their last parts, which are never expanded.
_dtlsvpn_offer_names() {
    local path name
    compopt -o filenames 2>/dev/null
    for path in "${@:3}"; do
        name=${path##*/}
        [[ ! -e $path || $name != "$1"* ]] || COMPREPLY+=("${name%"$2"}")
    done
}

# _dtlsvpn_offer_profiles WORD PROGRAM: those that run, whose names are never expanded.
_dtlsvpn_offer_profiles() {
    local name
    compopt -o filenames 2>/dev/null
    while IFS= read -r name; do
        [[ $name != "$1"* ]] || COMPREPLY+=("$name")
    done < <("$2" profiles 2>/dev/null)
}

# _dtlsvpn_value WORD METAVARIABLE
_dtlsvpn_value() {
    case $2 in
    FILE | PATH) _dtlsvpn_offer_paths "$1" -f ;;
    DIR) _dtlsvpn_offer_paths "$1" -d ;;
    IFACE) _dtlsvpn_offer_names "$1" '' /sys/class/net/* ;;
    K) _dtlsvpn_offer "$1" -W '1 2 3 4' ;;
    SPEC) compopt -o nospace 2>/dev/null; _dtlsvpn_offer "$1" -W 'tcp/ udp/ sctp/' ;;
    WHAT) _dtlsvpn_offer "$1" -W 'routes internet any none' ;;
    TRANSPORT) _dtlsvpn_offer "$1" -W 'auto udp tcp both' ;;
    SUITES) _dtlsvpn_offer "$1" -W 'modern multitls gnutls:' ;;
    RATE) _dtlsvpn_offer "$1" -W '1Mbit 10Mbit 100Mbit unlimited' ;;
    PORT) _dtlsvpn_offer "$1" -W '443 4433' ;;
    esac
}

_dtlsvpn() {
    local program=$1 word=$2 previous=$3 command=() commands='' help folder='' words=() each
    local -i i
    COMPREPLY=()
    # Bash splits --option=value in three.
    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $each == = ]] || words+=("$each")
    done
    [[ $previous != = ]] || previous=${words[-1]}
    [[ $word != = ]] || word=''

    help=$("$program" --help 2>/dev/null) || return 0
    if [[ ${program##*/} == dtlsvpn ]]; then
        commands=$(sed -En '/^Example/q; s/^  ([a-z]+) .*/\1/p' <<<"$help")
        for ((i = 0; i < ${#words[@]}; i++)); do
            [[ ${words[i]} != --dir ]] || folder=${words[i + 1]:-}
            if ((${#command[@]} == 0)) && grep -qxFe "${words[i]}" <<<"$commands"; then
                command=("${words[i]}")
                help=$("$program" "${command[@]}" --help 2>/dev/null)
            fi
        done
    fi

    if [[ ${help%%$'\n'*} == *'-- COMMAND'* && " ${words[*]} " == *' -- '* ]]; then
        if [[ $previous == -- ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$word" | sort -u)
        else
            _dtlsvpn_offer_paths "$word" -f
        fi
    elif [[ $previous =~ ^-[-a-zA-Z]+$ && $help =~ $'\n  '(-., )?$previous(, --[a-z]+)?' '\[?([A-Z][A-Z0-9]*) ]]; then
        _dtlsvpn_value "$word" "${BASH_REMATCH[3]}"
    elif [[ $word == -* ]]; then
        _dtlsvpn_offer "$word" -W "$({
            echo --help
            sed -En 's/^  (-[-a-zA-Z0-9]+)(, (-[-a-z0-9]+))?.*/\1\n\3/p' <<<"$help"
        } | sort -u)"
    elif [[ -n $commands && ${#command[@]} == 0 ]]; then
        _dtlsvpn_offer "$word" -W "$commands"
    elif [[ ${help%%$'\n'*} == *"${command[*]} [PROFILE]"* && -n $commands ]]; then
        _dtlsvpn_offer_profiles "$word" "$program"
    elif [[ ${command[*]} == run || ${command[*]} == forward ]]; then
        _dtlsvpn_offer_names "$word" .conf "${XDG_CONFIG_HOME:-$HOME/.config}"/dtlsvpn/*.conf
        _dtlsvpn_offer_paths "$word" -f
    elif [[ ${command[*]} == doctor ]]; then
        _dtlsvpn_offer_profiles "$word" "$program"
        _dtlsvpn_offer_paths "$word" -f
    elif [[ ${command[*]} == revoke || (${command[*]} == add && " ${COMP_WORDS[*]} " == *' --replace '*) ]]; then
        folder=${folder:-$(sed -n 's/.*folder (default: \(.*\))/\1/p' <<<"$help")}
        _dtlsvpn_offer_names "$word" .conf "$folder"/clients/*.conf
    elif [[ ${help%%$'\n'*} =~ ${command[*]}' FILE'|'[CONF]' && $program != *-trace ]]; then
        _dtlsvpn_offer_paths "$word" -f
    elif [[ $program == *-ping ]]; then
        _dtlsvpn_offer "$word" -A hostname
    fi
}

complete -F _dtlsvpn dtlsvpn dtlsvpnd dtlsvpn-ping dtlsvpn-trace

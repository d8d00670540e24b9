# shellcheck shell=bash
# Completion for gpuvet. Commands and options come from its help, and names from the daemon.

# The first column of the tables that a command prints.
_gpuvet_names() {
    "$program" "${where[@]}" --timeout 1 "$@" 2>/dev/null | awk '/^[a-z0-9][^ ]*  / { print $1 }'
}

_gpuvet_words() {
    case $previous in
    --for) echo slurm k8s nagios npd ;;
    --priority) echo low normal high ;;
    --state) echo queued running 'done' cancelled interrupted ;;
    --verdict) echo pass warn inconclusive fail ;;
    --devices) echo all && _gpuvet_names status ;;
    --suite) _gpuvet_names checks ;;
    --replay) _gpuvet_names jobs ;;
    --*) return ;;
    *)
        case $current:$command in
        -*) "$program" ${command:+"$command"} --help 2>/dev/null | awk '/^  --/ { print $1 }' ;;
        *: | *:help) "$program" --help | awk '/^Commands:/, /^$/ { if (/^  /) print $1 }' ;;
        *:run | *:selftest | *:checks) _gpuvet_names checks ;;
        *:show | *:cancel) _gpuvet_names jobs ;;
        esac
        ;;
    esac
}

_gpuvet() {
    local program=${COMP_WORDS[0]/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} previous='' command='' where=() word
    # After this, `previous` is the option whose value is being typed, if any.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word == = ]]; then
            continue
        elif [[ -n $previous ]]; then
            [[ $previous =~ ^--(socket|url|token-file|cacert)$ ]] && where+=("$previous" "$word")
            previous=''
        elif [[ $word == -* ]]; then
            [[ $word =~ ^(-h|--(json|help|version|share|verbose|wait|crash|hang|clear-on-pass|across-nodes))$ ]] || previous=$word
        else
            command=${command:-$word}
        fi
    done
    [[ $current == = ]] && current=''
    COMPREPLY=()
    if [[ $previous =~ ^--(socket|token-file|cacert|kernel|output)$ || ($command == compare && $current != -*) ]]; then
        compopt -o default 2>/dev/null
        return 0
    fi
    # Not with compgen -W, which would expand what the daemon sent.
    while read -r word; do
        [[ $word == "$current"* && $word =~ ^[[:alnum:]_.-]+$ ]] && COMPREPLY+=("$word")
    done < <(_gpuvet_words | tr ' ' '\n' | sort -u)
    return 0
}

complete -F _gpuvet gpuvet

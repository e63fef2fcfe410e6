# Defines supervise, which runs a write so that it does not depend on the SSH link. It needs stop.sh.
#
#   link -> feed -> the command -> relay, relay -> link
#                        | its pid and exit status
#              timer -> monitor -> a report on the link, or else a result file
#
# It uses the disk only for a result that the daemon has not confirmed.
# inspect.sh signals every process here: WINCH says that the link is gone, and URG asks for a stop.
# Both do nothing unless they are trapped.
#
# Descriptors: 7, 8 and 9 are the link; 5, 3 and 6 the command's streams; 4 the monitor's events.
# The command's ancestors prefix their variables, so as not to change one that is exported.

# For the command's ancestors, which must outlive its `kill 0`. It would inherit an ignored signal.
as_ancestor() { trap : HUP INT TERM; }

as_helper() {
  trap '' HUP INT TERM PIPE XFSZ
  PATH=$PATH:/usr/bin:/bin
  export LC_ALL=C
}

report() { printf '\036%s:%s\n' "$bridgelog_tag" "$1"; }

# Prints the command's input, which is one escaped line. Fails unless all of it came.
receive() {
  as_helper
  trap 'kill -s KILL $!' WINCH URG
  head -n 1 <&7 &
  wait $!
}

feed() {
  (as_helper; printf %b "$bridgelog_input") 3>&- 4>&- 6>&- 7<&- 8>&- 9>&- &
  echo "helper $!" >&4
}

# Copies to the link while it lasts, and then discards. An empty report marks the end of the stream.
# It is in the background since a child of the command may hold the pipe for ever.
relay() {
  {
    (
      as_helper
      trap 'kill -s KILL $!' WINCH
      cat <&5 &
      wait $! || exec cat <&5 >/dev/null
      report '' &
      wait $!
    ) 3>&- 4>&- 7<&- 8>&- 9>&- &
  } 5<&0
  echo "helper $!" >&4
}

timer() {
  as_helper
  trap 'echo stopped' URG
  sleep "$bridgelog_seconds" >/dev/null &
  echo "timer $!"
  wait $! && echo timeout
}

# The shell reads its start-up files again, for their functions. What they print was sent the first time.
run() {
  as_ancestor
  bridgelog_said=$(
    unset SHLVL
    export bridgelog_folder="$PWD"
    exec /bin/sh -c '[ -z "$BASH_VERSION" ] || set +o posix; trap : HUP INT TERM
      (exec "$@" 5<&0 </dev/null >/dev/null 2>&1); exit' "$0" \
      "$bridgelog_shell" -c "$bridgelog_start" "${bridgelog_shell##*/}" 2>&1
  )
  bridgelog_code=$?
  # Only the parent's message, such as "Killed", tells a signal from `exit 137`.
  # bash prints none in a subshell or in POSIX mode.
  if [ "$bridgelog_code" -gt 128 ] && [ -n "$bridgelog_said" ]; then
    echo "ended $(kill -l "$bridgelog_code")" >&4
  else
    echo "ended $bridgelog_code" >&4
  fi
}

# Saves $result in the first of these folders that can be written.
keep() {
  trap '' WINCH URG
  umask 077
  for folder; do
    # mkdir fails on whatever another user has put there. An empty file needs no free block.
    [ -z "$kept" ] && mkdir "$folder/.$bridgelog_tag" || continue
    kept=$folder/.$bridgelog_tag
    true >"$kept/$result" || { rmdir "$kept"; kept=; }
  done
  trap leave WINCH
}

leave() {
  [ -z "$sender" ] || kill -s KILL "$sender"
  exit 0
}

# Takes the result, and the folders that may keep it. It is kept unless the daemon confirms the report.
finish() {
  result=$1 kept= sender= interrupted=
  shift
  trap 'keep "$@"; leave' WINCH
  trap 'keep "$@"; interrupted=1' URG
  # In the background, since a silent link can block it.
  report "$result" >&9 &
  sender=$!
  wait "$sender" && sender=
  until read -r answer <&7 || [ -z "$interrupted" ]; do interrupted=; done
  trap '' WINCH URG
  if [ "$answer" != "$bridgelog_tag" ]; then
    keep "$@"
  elif [ -n "$kept" ]; then
    rm -r "$kept"
  fi
  exit 0
}

monitor() {
  as_helper
  how=finished asked= pid= timer= status= helpers=
  while [ -z "$status" ] || [ -z "$timer" ]; do
    read -r event value || exit 1
    case $event in
      shell) pid=$value ;;
      helper) helpers="$helpers $value" ;;
      timer) timer=$value ;;
      ended) status=$value ;;
      timeout) asked=$event timer=over ;;
      stopped) asked=$event ;;
    esac
    if [ -n "$asked" ] && [ -n "$pid" ] && [ -z "$status" ]; then
      stop_call "$bridgelog_tag" "$pid" "$pid $bridgelog_leader" "$bridgelog_leader $helpers" </dev/null
      case $? in 0) how=$asked ;; 3) ;; *) how=unconfirmed ;; esac
      asked=
    fi
  done
  [ "$timer" = over ] || kill -s KILL "$timer"
  finish "$how.$status" "$@"
}

# Takes the call's tag, its timeout, the shell, "sudo" or nothing, the shell's script, and then the folders.
supervise() {
  bridgelog_tag=$1 bridgelog_seconds=$2 bridgelog_shell=$3 bridgelog_start=$5
  # What leads the session that the command's orphans stay in.
  if [ "$4" = sudo ]; then bridgelog_leader=$PPID; else bridgelog_leader=$$; fi
  shift 5
  trap - WINCH URG
  as_ancestor
  exec 7<&0 8>&1 9>&2 </dev/null >/dev/null 2>&1
  bridgelog_input=$(receive)
  case $bridgelog_input in
    # Where printf is no builtin, it fails on a long input.
    *"\\c$bridgelog_tag") printf %b "$bridgelog_input" ;;
    *) false ;;
  esac || { as_helper; finish unstarted.1 "$@"; }
  {
    as_ancestor
    timer 7<&- 8>&- 9>&- &
    echo "helper $!"
    exec 4>&1
    {
      as_ancestor
      { as_ancestor; exec 6>&1 7<&- 8>&- 9>&-; feed | run; } | relay >&9
    } 3>&1 | relay >&8
  } | monitor "$@" || kill -s KILL $$
}

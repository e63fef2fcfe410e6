# Defines inspect, which follows, stops or cleans up a write that supervise.sh runs.

# Sets $pids to the supervisor's processes, and fails if there are none. A saved pid could be another's by now.
find_supervisor() {
  pids=$(
    if [ -r /proc/self/cmdline ]; then
      printf '%s\n' /proc/[0-9]*/cmdline | xargs grep -l "$tag-superviso[r]" | tr -cd '0-9\n'
    else
      ps -A -ww -o pid= -o args= | awk "/$tag-superviso[r]/ { print \$1 }"
    fi
  )
  [ -n "$pids" ]
}

# Sets $kept to the result's folder. Another user may have made one of that name.
find_result() {
  for folder; do
    kept=$folder/.$tag
    [ ! -L "$kept" ] && [ -O "$kept" ] && for file in "$kept"/*.*; do
      [ -f "$file" ] && return
    done
  done
  return 1
}

# Takes a mode, the write's tag, and the folders that may keep its result. Prints "TAG:running" for as long as it
# runs, and then "TAG:RESULT" or "TAG:gone". The modes:
#   follow    waits for the end, once the write's own link is gone
#   abort     stops it, once that link is gone
#   stop      stops it, and leaves that link alone
#   forget    removes what is left of a write that has ended
inspect() {
  mode=$1 tag=$2
  shift 2
  PATH=$PATH:/usr/bin:/bin
  exec </dev/null 2>/dev/null
  if [ "$mode" = forget ]; then
    find_result "$@" && rm -r "$kept" && find_supervisor && kill -s KILL $pids
    echo "$tag:gone"
    return
  fi
  while find_supervisor; do
    [ "$mode" = stop ] || kill -s WINCH $pids
    find_result "$@" && break
    # This fails, and so ends the loop, when nobody listens any more.
    echo "$tag:running" || return
    if [ "$mode" = follow ]; then
      sleep 1
    else
      kill -s URG $pids
      sleep 0.1 || sleep 1
    fi
  done
  if find_result "$@"; then echo "$tag:${file##*/}"; else echo "$tag:gone"; fi
}

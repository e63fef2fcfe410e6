# Defines edit, which writes one file, runs a check, and puts the file back if that fails. It needs restore.sh.
# The client defines `content`, which prints the new content, and may take parts of it from "$scratch/old".
# The last line of stderr says how it ended, unless all went well.

# Takes the exit code, a word for the ending, and any report of overwrite.sh.
finish() {
  printf '\036bridgelog-edit:%s %s\n' "$2" "${3#*bridgelog:* }" >&2
  exit "$1"
}

# Prints a report of overwrite.sh if it fails. A stop must not interrupt it.
step() (trap '' INT TERM; "$@" 2>/dev/null)

has_digest() { case $(digest <"$1") in "$2"*) ;; *) false ;; esac; } 2>/dev/null

prepare() {
  if [ -n "$old_digest" ]; then
    size=$old_size
    stage "$scratch/old" cat "$file"
  fi
  size=$new_size
  stage "$scratch/new" content
}

put_back() {
  if [ -z "$old_digest" ]; then must rm -f "$file"; else
    rewrite "$file" "$old_size" "$file_owner" "$file_mode" cat "$scratch/old"
  fi
}

run_check() (
  trap - HUP PIPE
  if [ -n "$locale" ]; then LC_ALL=$locale; else unset LC_ALL; fi
  case $SHELL in */bash | */zsh) exec "$SHELL" -c "$check" ;; *) exec /bin/sh -c "$check" ;; esac
)

# For a new file, the old digest is empty, and the mode is its umask.
edit() {
  file=$1 old_size=$2 old_digest=$3 new_size=$4 new_digest=$5 file_owner=$6 file_mode=$7 check=$8
  stopped=
  trap 'stopped=1' INT TERM
  make_scratch $((old_size + 2 * new_size)) || finish 1 untouched 'no temporary folder has room'
  said=$(step prepare) || finish 1 untouched "$said"
  [ -z "$old_digest" ] || has_digest "$file" "$old_digest" || finish 1 changed
  has_digest "$scratch/new" "$new_digest" || finish 1 changed
  [ -z "$stopped" ] || finish 1 untouched "it was stopped"
  if [ -n "$old_digest" ]; then
    said=$(step rewrite "$file" "$new_size" "$file_owner" "$file_mode" cat "$scratch/new")
  else
    said=$(mask=$file_mode; step create "$file" "$new_size" cat "$scratch/new")
  fi || case $said in
    *:UNTOUCHED* | *:UNSEEN*) finish 1 untouched "$said" ;;
    *) step put_back >/dev/null && finish 1 untouched "$said"; finish 1 broken "$said" ;;
  esac
  [ -n "$check" ] || exit 0

  code=1
  if [ -z "$stopped" ]; then
    # In the background, since only `wait` lets a stop's trap run at once.
    run_check </dev/null &
    wait $! && exit 0
    code=$?
  fi
  trap '' INT TERM
  has_digest "$file" "$new_digest" || finish "$code" overtaken
  said=$(step put_back) || finish "$code" kept "$said"
  finish "$code" reverted
}
